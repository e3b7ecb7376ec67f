//! Links the binary at a fixed address. Relocating it would take a millisecond of every command, and over 2 MB of
//! every daemon and keeper. Stack, heap and libraries are still placed at random.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |name, value| std::env::var(name).is_ok_and(|it| it == value);
    let is_static = std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|it| it.contains("crt-static"));
    if is("CARGO_CFG_TARGET_OS", "linux") && !is_static {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
