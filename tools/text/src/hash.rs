use library::{Failure, Result, tool};
use sha2::Digest;

/// Hashes text, as UTF-8, and gives the digest in lower-case hex.
#[tool(pure)]
pub fn hash_text(
    text: String,
    /// md5, sha1, sha256, sha512, sha3-256 or blake3.
    #[default("sha256")]
    algorithm: String,
) -> Result<String> {
    let name = algorithm.to_lowercase().replace(['-', '_', ' '], "");
    let digest = match name.as_str() {
        "md5" => md5::Md5::digest(text).to_vec(),
        "sha1" => sha1::Sha1::digest(text).to_vec(),
        "sha256" | "sha2256" => sha2::Sha256::digest(text).to_vec(),
        "sha512" | "sha2512" => sha2::Sha512::digest(text).to_vec(),
        "sha3256" => sha3::Sha3_256::digest(text).to_vec(),
        "blake3" => blake3::hash(text.as_bytes()).as_bytes().to_vec(),
        _ => return Err(unknown_algorithm(&algorithm)),
    };
    Ok(hex::encode(digest))
}

fn unknown_algorithm(name: &str) -> Failure {
    Failure::bad_input(format!(
        "Unknown algorithm `{name}`. Use md5, sha1, sha256, sha512, sha3-256 or blake3."
    ))
}
