//! Compiles the library that traced processes load beside uftrace's.

use std::env;
use std::error::Error;
use std::path::Path;
use std::process::Command;

const SOURCE: &str = "src/uftrace/preload.c";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let for_target = format!("CC_{}", env::var("TARGET")?.replace('-', "_"));
    let compiler = env::var(for_target).or_else(|_| env::var("CC")).unwrap_or_else(|_| "cc".into());
    let mut words = compiler.split_whitespace();
    // Without a C library of its own, it takes that of whichever process loads it.
    let status = Command::new(words.next().unwrap_or("cc"))
        .args(words)
        .args(["-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", "-U_FORTIFY_SOURCE", "-Os", "-s"])
        .args([SOURCE, "-o"])
        .arg(Path::new(&env::var("OUT_DIR")?).join("preload.so"))
        .status()?;
    if status.success() { Ok(()) } else { Err(format!("{compiler} cannot compile {SOURCE}").into()) }
}
