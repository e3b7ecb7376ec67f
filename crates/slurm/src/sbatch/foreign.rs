//! `#PBS` and `#BSUB` lines, as the options of `sbatch` that mean the same.

use std::collections::BTreeSet;

use dandori_model::OsText;

use super::directives;
use crate::Fault;
use crate::values::{memory, number};

#[derive(Debug, Default)]
pub struct Translation {
    pub words: Vec<OsText>,
    /// Such as `#PBS -k`.
    pub unheeded: BTreeSet<String>,
}

/// Options for `sbatch`, without their dashes, or `None` if there are none that mean the same.
type Translate = fn(&str, &str) -> Option<Vec<String>>;

pub fn translate(script: &[u8]) -> Result<Translation, Fault> {
    let mut translation = Translation::default();
    if directives::words(script, b"#SLURM ").is_ok_and(|words| !words.is_empty()) {
        translation.unheeded.insert("#SLURM".into());
    }
    for (mark, translate) in [("#PBS", pbs as Translate), ("#BSUB", bsub)] {
        let words = directives::words(script, mark.as_bytes())?;
        let mut words = words.iter().map(OsText::lossy).peekable();
        while let Some(word) = words.next() {
            let (name, joined) = match word.split_at_checked(2) {
                Some(halves) if mark == "#PBS" && word.starts_with('-') => halves,
                _ => (&*word, ""),
            };
            let next = words.next_if(|next| joined.is_empty() && !next.starts_with('-'));
            let value = next.as_deref().unwrap_or(joined);
            let parts = if name == "-l" { value.split(',').collect() } else { vec![value] };
            for part in parts {
                match translate(name, part) {
                    Some(options) => {
                        translation.words.extend(options.iter().map(|it| OsText(format!("--{it}").into())))
                    }
                    None => {
                        let resource = part.split('=').next().filter(|_| name == "-l").unwrap_or_default();
                        let shown = format!("{mark} {name:.20} {resource:.40}");
                        let is_kept = |c: &char| !c.is_ascii_digit() && !c.is_control();
                        translation.unheeded.insert(shown.trim_end().chars().filter(is_kept).collect());
                    }
                }
            }
        }
    }
    Ok(translation)
}

fn pbs(name: &str, value: &str) -> Option<Vec<String>> {
    let long = match (name, value) {
        ("-A", _) => "account",
        ("-N", _) => "job-name",
        ("-q", _) => "partition",
        ("-o", _) => "output",
        ("-e", _) => "error",
        ("-J" | "-t", _) => "array",
        ("-M", _) => "mail-user",
        ("-d", _) => "chdir",
        ("-v", _) => return Some(vec![format!("export=ALL,{value}")]),
        ("-h", _) => return Some(vec!["hold".into()]),
        ("-r", "n") => return Some(vec!["no-requeue".into()]),
        ("-V", _) | ("-j", "oe") | ("-r", "y") => return Some(Vec::new()),
        ("-m", _) => {
            let kinds = [('a', "FAIL"), ('b', "BEGIN"), ('e', "END"), ('n', "NONE")];
            let kinds: Vec<_> = kinds.iter().filter(|it| value.contains(it.0)).map(|it| it.1).collect();
            return Some(vec![format!("mail-type={}", kinds.join(","))]);
        }
        ("-W", _) => return Some(vec![format!("dependency={}", value.strip_prefix("depend=")?)]),
        ("-l", _) => return pbs_resource(value),
        _ => return None,
    };
    Some(vec![format!("{long}={value}")])
}

fn pbs_resource(text: &str) -> Option<Vec<String>> {
    let mut options = Vec::new();
    if let Some(time) = text.strip_prefix("walltime=") {
        return Some(vec![if time.contains(':') {
            format!("time={time}")
        } else {
            format!("time=0:{time}")
        }]);
    }
    let (mut cpus, mut ranks) = (None::<u32>, None::<u32>);
    for part in text.split(':') {
        match part.split_once('=')? {
            ("nodes" | "select", count) => options.push(format!("nodes={}", number::<u32>(count)?)),
            ("ppn" | "mpiprocs", count) => ranks = Some(number(count)?),
            ("ncpus", count) => cpus = Some(number(count)?),
            ("ngpus" | "gpus", count) => options.push(format!("gpus-per-node={count}")),
            ("mem", size) => options.push(format!("mem={}", memory(size).map(|_| size)?)),
            ("pmem", size) => options.push(format!("mem-per-cpu={}", memory(size).map(|_| size)?)),
            _ => return None,
        }
    }
    options.extend(ranks.map(|ranks| format!("ntasks-per-node={ranks}")));
    options.extend(cpus.map(|cpus| format!("cpus-per-task={}", cpus.div_ceil(ranks.unwrap_or(1).max(1)))));
    Some(options)
}

fn bsub(name: &str, value: &str) -> Option<Vec<String>> {
    let path = || value.replace("%I", "%a").replace("%J", "%A");
    Some(vec![match name {
        "-J" => match value.split_once('[') {
            Some((name, array)) => {
                return Some(vec![format!("job-name={name}"), format!("array={}", array.replace(']', ""))]);
            }
            None => format!("job-name={value}"),
        },
        "-q" => format!("partition={value}"),
        "-P" => format!("account={value}"),
        "-o" | "-oo" => format!("output={}", path()),
        "-e" | "-eo" => format!("error={}", path()),
        "-cwd" => format!("chdir={value}"),
        "-M" => format!("mem-per-cpu={value}"),
        "-n" => format!("ntasks={}", value.rsplit(',').next()?),
        "-W" if value.contains(':') => format!("time={value}:00"),
        "-W" => format!("time={value}"),
        "-x" => "exclusive".into(),
        _ => return None,
    }])
}
