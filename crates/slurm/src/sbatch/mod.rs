//! What `sbatch` is asked for by its command line, its variables and the script's directives.

mod directives;
mod foreign;

use dandori_model::{OsText, Size, limits};
pub use directives::{has_directives, misplaced};

use crate::Fault;
use crate::getopt::Takes::{Nothing, Value};
use crate::getopt::{self, Given, Known, Rest};
use crate::job::table::{self, BATCH, JOB, known};
use crate::job::{Flag, Job};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Own {
    IgnorePbs,
    Parsable,
    Wait,
    Wrap,
}

const OWN: &[Known<Own>] = &[
    known("ignore-pbs", None, Nothing, Own::IgnorePbs),
    known("parsable", None, Nothing, Own::Parsable),
    known("wait", Some('W'), Nothing, Own::Wait),
    known("wrap", None, Value, Own::Wrap),
];

pub fn options() -> Vec<Known<Flag<Own>>> {
    table::with(OWN, &[JOB, BATCH])
}

/// Each of these options has the variable `SBATCH_` and its name, in capitals and with underscores.
const NAMESAKES: &str = "account acctg-freq batch clusters constraint container container-id core-spec \
    cpus-per-gpu delay-boot distribution error exclusive export get-user-env gpu-bind gpu-freq gpus gpus-per-node \
    gpus-per-task gres gres-flags hint ignore-pbs input job-name mem-bind mem-per-cpu mem-per-gpu network no-kill \
    no-requeue open-mode output overcommit partition power profile qos requeue reservation signal spread-job \
    thread-spec threads-per-core tres-bind tres-per-task use-min-nodes wait wait-all-nodes wckey";
const OTHER_VARIABLES: [(&str, &str); 9] = [
    ("SLURM_CLUSTERS", "clusters"),
    ("SLURM_HINT", "hint"),
    ("SBATCH_ARRAY_INX", "array"),
    ("SBATCH_BURST_BUFFER", "bb"),
    ("SBATCH_DEBUG", "verbose"),
    ("SBATCH_MEM_PER_NODE", "mem"),
    ("SBATCH_REQ_SWITCH", "switches"),
    ("SBATCH_TIMELIMIT", "time"),
    ("SBATCH_WAIT4SWITCH", "switches"),
];

type Options = Vec<Given<Flag<Own>>>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Asked {
    pub job: Job,
    pub is_parsable: bool,
    pub waits: bool,
}

impl Asked {
    /// The command line stands over the variables, and those over the directives.
    pub fn read(
        line: Options,
        variable: impl Fn(&str) -> Option<OsText>,
        script: &[u8],
    ) -> Result<Self, Fault> {
        let known = options();
        let (mut asked, mut from_variables) = (Self::default(), from_variables(&known, variable));
        let directives = from_words(&known, directives::words(script, b"#SBATCH")?)?;
        // The three exclude one another, but a variable gives way.
        let is_memory = |long| ["mem", "mem-per-cpu", "mem-per-gpu"].contains(&long);
        let stated = directives.iter().chain(&line).map(|it| it.long).find(|&long| is_memory(long));
        from_variables.retain(|it| !is_memory(it.long) || stated.is_none_or(|long| long == it.long));
        let layers = [directives, from_variables, line];
        if !layers.iter().flatten().any(|it| it.meaning == Flag::Own(Own::IgnorePbs)) {
            let foreign = foreign::translate(script)?;
            let mut translated = from_words(&known, foreign.words)?;
            let has_memory = layers.iter().flatten().any(|it| is_memory(it.long));
            translated.retain(|it| !(has_memory && is_memory(it.long)));
            asked.apply(&translated)?;
            asked.job.foreign = foreign.unheeded;
        }
        for layer in &layers {
            asked.apply(layer)?;
        }
        Ok(asked)
    }

    fn apply(&mut self, layer: &Options) -> Result<(), Fault> {
        for Given { long, meaning, value } in layer {
            match *meaning {
                Flag::Job(option) => self.job.set(option, long, value.as_ref())?,
                Flag::Own(Own::Parsable) => self.is_parsable = true,
                Flag::Own(Own::Wait) => self.waits = true,
                Flag::Own(Own::IgnorePbs | Own::Wrap) => {}
            }
        }
        Ok(())
    }
}

fn from_words(known: &[Known<Flag<Own>>], words: Vec<OsText>) -> Result<Options, Fault> {
    let line = getopt::read(known, words, Rest::Operands)
        .map_err(|misuse| Fault::malformed(format!("{misuse}, in the script's directives")))?;
    if line.options.iter().any(|it| it.meaning == Flag::Own(Own::Wrap)) {
        return Err(Fault::refused("--wrap cannot be a directive; write the command in the script"));
    }
    match line.operands.first().map(OsText::lossy) {
        None => Ok(line.options),
        Some(word) if ["hetjob", "packjob"].contains(&&*word.to_ascii_lowercase()) => Err(heterogeneous()),
        Some(word) => {
            let fix = match word.starts_with(['–', '—', '−']) {
                true => "type its dashes again, as plain hyphens",
                false => "put quotes round a value with spaces, and no space round =",
            };
            let word = word.escape_debug().to_string();
            Err(Fault::malformed(format!("Invalid directive found in batch script: {word:.80}; {fix}")))
        }
    }
}

pub fn heterogeneous() -> Fault {
    Fault::refused(
        "a heterogeneous job (hetjob) cannot be honoured; submit its components as jobs of their own",
    )
}

fn from_variables(known: &[Known<Flag<Own>>], variable: impl Fn(&str) -> Option<OsText>) -> Options {
    let namesakes = NAMESAKES
        .split(' ')
        .map(|long| (format!("SBATCH_{}", long.to_ascii_uppercase().replace('-', "_")), long));
    let given = |(name, long): (String, &str)| {
        let (value, option) = (variable(&name)?, known.iter().find(|it| it.long == long)?);
        let text = value.lossy().to_ascii_lowercase();
        let is_on = text.is_empty() || text == "yes" || text.parse::<i64>().is_ok_and(|number| number != 0);
        let value = match option.takes {
            Value if text.is_empty() => return None,
            Value => Some(value),
            _ if is_on => None,
            Nothing => return None,
            _ if ["0", "no"].contains(&&*text) => return None,
            _ => Some(value),
        };
        Some(Given { long: option.long, meaning: option.meaning, value })
    };
    OTHER_VARIABLES
        .map(|(name, long)| (name.into(), long))
        .into_iter()
        .chain(namesakes)
        .filter_map(given)
        .collect()
}

/// The script that `--wrap` stands for.
pub fn wrapped(line: &Options) -> Option<Vec<u8>> {
    let command = line.iter().rfind(|it| it.meaning == Flag::Own(Own::Wrap))?.value.as_ref()?;
    Some([b"#!/bin/sh\n# This script was created by sbatch --wrap.\n\n", &command.0[..], b"\n"].concat())
}

pub fn check_script(text: &[u8]) -> Result<(), Fault> {
    let problem: String = if text.trim_ascii().is_empty() {
        "Batch script is empty!".into()
    } else if Size::of(text) > limits::SCRIPT {
        format!("a script is at most {}; keep its data in a file", limits::SCRIPT)
    } else if text.starts_with("\u{feff}".as_bytes()) {
        "The script begins with a byte-order mark, and not with #!; convert it with dos2unix".into()
    } else if !text.starts_with(b"#!") {
        "This does not look like a batch script.  The first line must start with #! followed by the path to an \
         interpreter.  For instance: #!/bin/sh"
            .into()
    } else if text.contains(&0) {
        "Batch script contains a NUL byte; keep its data in a file".into()
    } else if text.windows(2).any(|pair| pair == b"\r\n") {
        "Batch script contains DOS line breaks (\\r\\n) instead of expected UNIX line breaks (\\n); \
         convert it with dos2unix"
            .into()
    } else {
        return Ok(());
    };
    Err(Fault::refused(problem))
}
