fn main() -> std::process::ExitCode {
    toolmend::main(toolmend_languages::SHIPPED)
}
