//! The names of the functions at addresses, from uftrace's `.map` and `.sym` files.

use std::ops::Range;

/// Calls that the compiler and the C library add to every program.
const SCAFFOLDING: [&str; 6] =
    ["__monstartup", "__cxa_atexit", "__cxa_finalize", "__libc_start_main", "_start", "__errno_location"];

/// Where a file lies in a process's memory, from a `.map` file.
pub fn addresses(map: &str, path: &str) -> Option<Range<u64>> {
    let (start, rest) = map.lines().find(|line| line.contains(path))?.split_once('-')?;
    Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(rest.split(' ').next()?, 16).ok()?)
}

/// Of one file, by offset.
pub struct Symbols(Vec<(u64, char, String)>);

impl Symbols {
    /// Each line has an offset, a size since uftrace 0.14, a kind and a name.
    pub fn parse(text: &str) -> Self {
        let symbol = |line: &str| {
            let (offset, rest) = line.split_once(' ')?;
            let (kind, name) = rest.split_once(' ')?;
            let (kind, name) = if kind.len() > 1 { name.split_once(' ')? } else { (kind, name) };
            // The compiler names its copies of a function like `solve.constprop.0`.
            let name = name.split(['.', '@']).next()?;
            Some((u64::from_str_radix(offset, 16).ok()?, kind.chars().next()?, name.to_owned()))
        };
        let mut symbols: Vec<_> = text.lines().filter_map(symbol).collect();
        symbols.sort();
        Self(symbols)
    }

    /// The name, and whether it is in a shared library.
    pub fn function(&self, offset: u64) -> Option<(&str, bool)> {
        let (_, kind, name) =
            self.0.get(self.0.partition_point(|symbol| symbol.0 <= offset).checked_sub(1)?)?;
        ("TtwP".contains(*kind) && !SCAFFOLDING.contains(&name.as_str())).then_some((name, *kind == 'P'))
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn a_function_is_found_after_any_lines(noise in "[0-9a-f TPé.\n-]{0,60}", size in "(00000010 )?") {
        addresses(&noise, "é");
        let symbols = Symbols::parse(&format!("{noise}\nffffffffffff0000 {size}T solve.part.0"));
        assert_eq!(symbols.function(0xffff_ffff_ffff_0004), Some(("solve", false)));
    }
}
