//! The commands with which hosts download and start a server, such as `uvx` and `npx`.

use anyhow::{Context, Result, bail, ensure};

use super::{Source, Wanted};

/// Options that change nothing about what is run.
const IDLE: &str = "-y --yes -q --quiet -s --silent --refresh --isolated --no-cache -n -U \
    --upgrade --reinstall --native-tls --no-progress --prefer-online --prefer-offline \
    --ignore-existing --no-install --offline --bun";

/// The same, with a value. A pack is run by a Python that its manifest allows.
const IDLE_WITH_VALUE: &str = "--python --refresh-package --link-mode --loglevel";

/// What such a command starts.
#[derive(Debug, Clone, PartialEq)]
pub struct Launched {
    pub wanted: Wanted,
    /// The program, where the command names one besides the package.
    pub entry: Option<String>,
    pub args: Vec<String>,
}

/// `None` for any other command. An error says why a pack would not run the same thing.
pub fn read(program: &str, arguments: &[String]) -> Option<Result<Launched>> {
    let words: Vec<_> = arguments.iter().map(String::as_str).collect();
    let (registry, rest) = match (program.rsplit('/').next()?, &words[..]) {
        ("uvx", rest) | ("uv", ["tool", "run", rest @ ..]) | ("pipx", ["run", rest @ ..]) => {
            ("pypi", rest)
        }
        ("npx" | "bunx" | "pnpx", rest)
        | ("npm", ["exec" | "x", rest @ ..])
        | ("pnpm" | "yarn", ["dlx", rest @ ..]) => ("npm", rest),
        _ => return None,
    };
    Some(read_words(registry, rest))
}

/// Whether uv or npm would read this variable.
pub fn is_for_a_downloader(variable: &str) -> bool {
    ["UV_", "PIP_", "NPM_"].iter().any(|start| variable.to_uppercase().starts_with(start))
}

/// Whether a variable tells such a command where to download from, which a pack would not heed.
pub fn chooses_registry(variable: &str) -> bool {
    let name = variable.to_uppercase();
    is_for_a_downloader(variable)
        && ["INDEX", "REGISTRY", "FIND_LINKS"].iter().any(|word| name.contains(word))
}

fn read_words(registry: &str, words: &[&str]) -> Result<Launched> {
    let (mut words, mut packages, mut with) = (words.iter().copied(), Vec::new(), Vec::new());
    let is_in = |list: &str, option: &str| list.split_whitespace().any(|known| known == option);
    let command = loop {
        let word = words.next().context("it names no package")?;
        if !word.starts_with('-') {
            break word;
        }
        let (option, joined) = word.split_once('=').map_or((word, None), |(o, v)| (o, Some(v)));
        let mut value = || joined.or_else(|| words.next()).context("an option lacks its value");
        match (registry, option) {
            (_, "--") => {}
            (_, idle) if is_in(IDLE, idle) => {}
            (_, idle) if is_in(IDLE_WITH_VALUE, idle) => drop(value()?),
            ("pypi", "-p") => drop(value()?),
            ("pypi", "--from" | "--spec") | ("npm", "-p" | "--package") => packages.push(value()?),
            ("pypi", "--with" | "-w") => with.extend(split_requirements(value()?)),
            _ => bail!("a pack would not heed its option {option}"),
        }
    };
    ensure!(packages.len() < 2, "it installs several packages");
    let package = packages.first().copied().unwrap_or(command);
    // `NAME @ git+URL` is the URL.
    let package = package.find("git+").map_or(package, |at| &package[at..]);
    let mut wanted = match package.starts_with("git+") || package.starts_with("github:") {
        true => Wanted::parse(package)?,
        false => Wanted::parse(&format!("{registry}:{package}")).context("it names no release")?,
    };
    // For npm, what follows the # is a branch.
    if let ("npm", Source::Git { folder: folder @ Some(_), .. }) = (registry, &mut wanted.source) {
        wanted.version = folder.take();
    }
    wanted.pins = with.iter().filter(|extra| extra.contains("==")).cloned().collect();
    wanted.with = with;
    let entry = (!packages.is_empty()).then(|| command.trim_end_matches(".exe").to_owned());
    let mut args: Vec<_> = words.map(str::to_owned).collect();
    if registry == "npm" && args.first().is_some_and(|first| first == "--") {
        args.remove(0);
    }
    Ok(Launched { wanted, entry, args })
}

/// A comma parts two requirements, except inside brackets or a range.
fn split_requirements(list: &str) -> Vec<String> {
    let mut found = Vec::<String>::new();
    for part in list.split(',').map(str::trim) {
        let is_open = |last: &String| last.contains('[') && !last.contains(']');
        match found.last_mut() {
            Some(last) if is_open(last) || !part.starts_with(char::is_alphanumeric) => {
                last.extend([",", part]);
            }
            _ => found.push(part.to_owned()),
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(line: &str) -> String {
        let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
        match read(&words[0], &words[1..]) {
            None => "other".to_owned(),
            Some(Err(why)) => why.to_string(),
            Some(Ok(Launched { wanted, entry, args })) => {
                let parts = [wanted.source.to_string()].into_iter().chain(wanted.version);
                let parts = parts.chain(wanted.with).chain(entry).chain(["--".into()]).chain(args);
                parts.collect::<Vec<_>>().join(" ")
            }
        }
    }

    #[test]
    fn a_launchers_own_options_are_told_from_the_servers() {
        for (line, expected) in [
            ("uvx a --from b", "pypi:a -- --from b"),
            ("/opt/bin/uvx -q --python 3.12 a@latest", "pypi:a --"),
            ("uv tool run --from=a==1.0 --with b[x,y]>1,<2,c go", "pypi:a 1.0 b[x,y]>1,<2 c go --"),
            ("uvx --from git+https://git.example/a@v1 go", "https://git.example/a v1 go --"),
            ("pipx run --spec a go -v", "pypi:a go -- -v"),
            ("npx -y @a/b@1.2.3 . -y", "npm:@a/b 1.2.3 -- . -y"),
            ("npm exec --yes -p a -- go x", "npm:a go -- x"),
            ("npx git+https://git.example/a#v1", "https://git.example/a v1 --"),
            ("uvx --index-url https://own a", "a pack would not heed its option --index-url"),
            ("npx ./server", "it names no release"),
            ("npx -y", "it names no package"),
            ("uv run server.py", "other"),
            ("docker run -i a", "other"),
        ] {
            assert_eq!(summary(line), expected, "{line}");
        }
    }
}
