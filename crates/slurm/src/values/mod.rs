//! Values as Slurm spells them. Each reader gives `None` for what Slurm would refuse.

mod array;
mod dependency;
mod export;
mod features;
mod gres;
mod moment;

pub use array::{MOST_SPELT_OUT, array, indices};
use dandori_model::slurm::{Audience, CLUSTER, signal_number};
use dandori_model::{Size, Span, Warning};
pub use dependency::{Condition, Dependencies, Kind};
pub use export::Export;
pub use features::constraint;
pub use gres::{GpuCount, Gres};
pub use moment::{Lean, moment};

/// The warning for a `--clusters` that names another.
pub const ONE_CLUSTER: &str =
    "--clusters is not honoured: all of dandori's nodes are one cluster, named dandori";

/// Digits, and nothing else.
pub fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

/// One or more. `2k` is 2048.
pub fn count(text: &str) -> Option<u32> {
    let (digits, unit) = text.strip_suffix(['k', 'K']).map_or((text, 1), |digits| (digits, 1024));
    number::<u32>(digits)?.checked_mul(unit).filter(|&count| count > 0)
}

/// In whole minutes, rounded up. The inner `None` is no limit.
pub fn time(text: &str) -> Option<Option<Span>> {
    if ["-1", "unlimited", "infinite"].iter().any(|word| word.eq_ignore_ascii_case(text)) {
        return Some(None);
    }
    let (days, clock) = text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
    let field = |text| number::<u32>(text).map(i64::from);
    let fields: Vec<_> = clock.split(':').map(field).collect::<Option<_>>()?;
    let (hours, minutes, seconds) = match (days, &fields[..]) {
        (None, &[minutes]) => (0, minutes, 0),
        (None, &[minutes, seconds]) => (0, minutes, seconds),
        (Some(_), &[hours]) => (hours, 0, 0),
        (Some(_), &[hours, minutes]) => (hours, minutes, 0),
        (_, &[hours, minutes, seconds]) => (hours, minutes, seconds),
        _ => return None,
    };
    let minutes = (days.map_or(Some(0), field)? * 24 + hours) * 60 + minutes + (seconds + 59) / 60;
    Some((minutes > 0).then_some(Span::seconds(minutes * 60)))
}

/// In whole M, rounded up.
pub fn memory(text: &str) -> Option<Size> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let amount: u64 = number(digits)?;
    let mib = match unit.to_ascii_uppercase().as_str() {
        "K" | "KB" => amount.div_ceil(1024),
        "" | "M" | "MB" => amount,
        "G" | "GB" => amount.checked_mul(1 << 10)?,
        "T" | "TB" => amount.checked_mul(1 << 20)?,
        _ => return None,
    };
    mib.checked_mul(1 << 20).map(Size)
}

/// `[B:]SIGNAL[@SECONDS]`. An `R` beside the `B` is about reservations, and is passed over.
pub fn warning(text: &str) -> Option<(Warning, Audience)> {
    let (flags, rest) = text.split_once(':').unwrap_or(("", text));
    let flags = flags.to_ascii_uppercase();
    let (name, seconds) = rest.split_once('@').unwrap_or((rest, "60"));
    let warning =
        Warning { signal: signal_number(name).ok()?, before: Span::seconds(number::<u16>(seconds)?.into()) };
    let audience = if flags.contains('B') { Audience::Shell } else { Audience::Tasks };
    ["", "B", "R", "BR", "RB"].contains(&&*flags).then_some((warning, audience))
}

/// `N` or `LEAST-MOST`.
pub fn node_range(text: &str) -> Option<(u32, u32)> {
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    Some((count(least)?, count(most)?)).filter(|(least, most)| least <= most)
}

/// `NAME[:SEATS],...`.
pub fn licenses(text: &str) -> Option<Vec<(String, u32)>> {
    let one = |part: &str| {
        let (name, seats) = part.split_once([':', '=', '*']).unwrap_or((part, "1"));
        Some((name.to_owned(), number(seats)?)).filter(|_| !name.is_empty() && !name.contains('|'))
    };
    text.split([',', ';']).filter(|part| !part.is_empty()).map(one).collect()
}

/// Whether `--clusters` names the only one that there is.
pub fn is_this_cluster(list: &str) -> bool {
    list.is_empty() || list.split(',').any(|name| name == CLUSTER || name.eq_ignore_ascii_case("all"))
}
