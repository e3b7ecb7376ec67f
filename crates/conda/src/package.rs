//! What names packages, and the checks of their files.

use std::io::{self, Read, Write};

use anyhow::{Result, ensure};
use dandori_model::files::Hash;
use dandori_model::packages::Package;
use ring::digest::{Context, SHA256};

/// Conda's name for the platform that this program was built for.
pub fn own_platform() -> &'static str {
    match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => "linux-64",
        ("linux", "aarch64") => "linux-aarch64",
        ("linux", "powerpc64") => "linux-ppc64le",
        ("linux", "riscv64") => "linux-riscv64",
        ("linux", "s390x") => "linux-s390x",
        ("macos", "x86_64") => "osx-64",
        ("macos", "aarch64") => "osx-arm64",
        _ => "noarch",
    }
}

/// The same for the same files, in any order and from any channel.
pub fn id_of(packages: &[Package]) -> Hash {
    let mut digests: Vec<&str> = packages.iter().map(|package| package.sha256.as_str()).collect();
    digests.sort_unstable();
    digests.dedup();
    Hash(blake3::hash(digests.join("\n").as_bytes()).into())
}

/// Its digest and its file's name become parts of paths.
pub fn check(package: &Package) -> Result<()> {
    let is_hex = package.sha256.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    ensure!(
        package.sha256.len() == 64 && is_hex,
        "the channel gives no SHA-256 for {package}, so it cannot be locked; index the channel again"
    );
    let name = package.file_name();
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-+!%=".contains(c));
    ensure!(is_plain && is_archive(name), "{name:.80?} is not the file name of a conda package");
    Ok(())
}

pub fn is_archive(name: &str) -> bool {
    name.ends_with(".conda") || name.ends_with(".tar.bz2")
}

/// Fails unless what it copied is the package's file. It stops soon after the size that is due.
pub fn copy_verified(package: &Package, from: impl Read, mut to: impl Write) -> Result<()> {
    let mut from = from.take(package.size.0.saturating_add(1));
    let (mut digest, mut buffer) = (Context::new(&SHA256), vec![0; 256 << 10]);
    loop {
        match from.read(&mut buffer) {
            Ok(0) => break,
            Ok(count) => {
                digest.update(&buffer[..count]);
                to.write_all(&buffer[..count])?;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
    }
    let found: String = digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    ensure!(
        found == package.sha256,
        "its SHA-256 is not the one that was locked; it was damaged on the way, or the channel has replaced it"
    );
    Ok(())
}
