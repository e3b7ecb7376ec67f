//! `srun`'s command line.

use dandori_model::{OsText, Target};

use super::layout::Distribution;
use super::table::{JOB_VARIABLES, OWN, Own, VARIABLES};
use crate::getopt::{Given, Known, Line, Takes};
use crate::job::{Flag, Job, Opt, table};
use crate::{Fault, values};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Options {
    /// What `sbatch` takes too.
    pub job: Job,
    pub command: Vec<OsText>,
    /// `--mpi=list`.
    pub lists_mpis: bool,
    pub within: Option<Target>,

    pub relative: Option<u32>,
    pub distribution: Distribution,
    /// Each task is known to need no more cores than it is given.
    pub is_exact: bool,
    pub takes_whole_nodes: bool,
    pub overlaps: bool,
    /// The seconds for which it waits for room.
    pub patience: Option<u32>,
    pub binds: bool,
    pub mpi: Mpi,

    pub is_labelled: bool,
    pub is_unbuffered: bool,
    pub has_terminal: bool,
    pub has_program_file: bool,
    pub keeps_job_variables: bool,
    pub kills_on_bad_exit: bool,
    pub quits_on_interrupt: bool,
    /// The seconds for which the other tasks may outlive the first to end.
    pub wait: Option<u32>,

    /// The options that a new job's own `srun` needs, since they are no part of the job.
    pub for_step: Vec<OsText>,
    /// Those that were given, and that mean something only to a new job.
    for_job: Vec<(&'static str, &'static str)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mpi {
    /// Whichever the program is linked with.
    #[default]
    Any,
    None,
    Pmi,
    Pmix,
}

impl Options {
    pub fn known() -> Vec<Known<Flag<Own>>> {
        table::with(OWN, &[table::JOB])
    }

    /// `variable` looks up the environment.
    pub fn read(
        line: Line<Flag<Own>>,
        is_in_job: bool,
        variable: impl Fn(&str) -> Option<OsText>,
    ) -> Result<Self, Fault> {
        let known = Self::known();
        let mut options = Self::default();
        let for_job = JOB_VARIABLES.iter().filter(|_| !is_in_job);
        for (name, long) in VARIABLES.iter().chain(for_job) {
            let value = variable(name).filter(|value| !matches!(&value.0[..], b"" | b"0"));
            if let Some((value, it)) = value.zip(known.iter().find(|it| it.long == *long)) {
                let value = (it.takes != Takes::Nothing).then_some(value);
                let set = options.set(Given { long, meaning: it.meaning, value });
                set.map_err(|fault| Fault { message: format!("{name}: {fault}"), ..fault })?;
            }
        }
        line.options.into_iter().try_for_each(|given| options.set(given))?;
        options.command = line.operands;
        if options.command.is_empty() && !options.lists_mpis && !options.job.is_test {
            return Err(Fault::refused("No command given to execute."));
        }
        if options.command.iter().any(|word| word.0 == b":") {
            return Err(Fault::refused(
                "a lone `:` asks for a heterogeneous job, which cannot be honoured; use --multi-prog",
            ));
        }
        Ok(options)
    }

    /// Notes which options have no effect because the job exists already.
    pub fn enter_job(&mut self) {
        self.for_job.drain(..).for_each(|(long, why)| self.job.skip(long, why));
    }

    fn set(&mut self, Given { long, meaning, value }: Given<Flag<Own>>) -> Result<(), Fault> {
        let is_for_step = match meaning {
            Flag::Job(option) => {
                // Where `sbatch` has 255 for a count that it cannot read, `srun` has 1.
                let is_count = matches!(option, Opt::Tasks | Opt::TasksPerNode | Opt::CpusPerTask);
                let set = self.job.set(option, long, value.as_ref());
                set.map_err(|fault| if is_count { Fault::refused(fault.message) } else { fault })?;
                self.is_exact |= option == Opt::Exclusive;
                self.for_job.extend(unheeded_in_job(option).map(|why| (long, why)));
                matches!(option, Opt::Input | Opt::Output | Opt::Error | Opt::Quiet | Opt::TasksPerGpu)
            }
            Flag::Own(option) => {
                self.set_own(option, long, &value.as_ref().map(OsText::lossy).unwrap_or_default())?
            }
        };
        if is_for_step {
            let value = value.map(|value| [b"=", &value.0[..]].concat()).unwrap_or_default();
            self.for_step.push(OsText([b"--", long.as_bytes(), &value].concat()));
        }
        Ok(())
    }

    /// Says whether the option is about the tasks.
    fn set_own(&mut self, option: Own, long: &'static str, text: &str) -> Result<bool, Fault> {
        let invalid = |hint| Fault::refused(format!("Invalid --{long} specification {text:.80?}; {hint}"));
        let unsupported = |why| Fault::refused(format!("--{long} cannot be honoured: {why}"));
        let number = || values::number::<u32>(text).ok_or_else(|| invalid("give a whole number"));
        match option {
            Own::JobId => self.within = Some(text.parse().map_err(|_| invalid("give a running job's id"))?),
            Own::Relative => self.relative = Some(number()?),
            Own::Distribution if text.starts_with("arbitrary") => {
                return Err(unsupported("write block, cyclic or plane=N, and choose nodes with --nodelist"));
            }
            Own::Distribution => {
                self.distribution =
                    Distribution::read(text).ok_or_else(|| invalid("write block, cyclic or plane=N"))?;
                if text.contains([':', ',']) {
                    self.job.skip("distribution, beyond its first word,", "dandori counts no sockets");
                    self.for_step.push(format!("--{long}={}", self.distribution).as_str().into());
                    return Ok(false);
                }
            }
            Own::Exact => self.is_exact = true,
            Own::Whole => self.takes_whole_nodes = true,
            Own::Overlap => self.overlaps = true,
            Own::Immediate => self.patience = Some(if text.is_empty() { 1 } else { number()? }),
            Own::CpuBind => {
                return self.set_binding(long, text).ok_or_else(|| invalid("write cores or none"));
            }
            Own::Mpi => match text {
                "list" => self.lists_mpis = true,
                "none" | "openmpi" => self.mpi = Mpi::None,
                "pmi2" => self.mpi = Mpi::Pmi,
                _ if text.starts_with("pmix") => self.mpi = Mpi::Pmix,
                _ => return Err(invalid("write none, pmi2 or pmix")),
            },
            Own::Label => self.is_labelled = true,
            Own::Unbuffered => self.is_unbuffered = true,
            Own::Pty if text.is_empty() => self.has_terminal = true,
            Own::Pty => return Err(unsupported("the terminal is stdin's; give it no value")),
            Own::MultiProg => self.has_program_file = true,
            Own::PreserveEnv => self.keeps_job_variables = true,
            Own::KillOnBadExit => self.kills_on_bad_exit = text.is_empty() || number()? > 0,
            Own::QuitOnInterrupt => self.quits_on_interrupt = true,
            Own::Wait => self.wait = Some(number()?).filter(|&seconds| seconds > 0),
            Own::Always => {}
            Own::Harmless(why) => self.job.skip(long, why),
            Own::Impossible(why) => return Err(unsupported(why)),
        }
        Ok(!matches!(option, Own::JobId | Own::Immediate | Own::Always | Own::Harmless(_)))
    }

    fn set_binding(&mut self, long: &'static str, text: &str) -> Option<bool> {
        let mut is_heeded = true;
        // A map or a mask has commas of its own.
        for word in text.split(':').next()?.split(',') {
            match &*word.to_ascii_lowercase() {
                "q" | "quiet" => {}
                "v" | "verbose" => self.job.skip("cpu-bind=verbose", "bindings are not listed"),
                "no" | "none" => self.binds = false,
                "core" | "cores" | "thread" | "threads" | "rank" => self.binds = true,
                "socket" | "sockets" | "ldom" | "ldoms" | "boards" | "rank_ldom" | "map_cpu" | "mask_cpu"
                | "map_ldom" | "mask_ldom" => is_heeded = false,
                _ => return None,
            }
        }
        if !is_heeded {
            self.job.skip(long, "tasks are bound to cores, or not at all");
        }
        Some(self.binds)
    }
}

fn unheeded_in_job(option: Opt) -> Option<&'static str> {
    use Opt::*;
    match option {
        Mem | MemPerCpu | MemPerGpu => Some("the steps of a job share its memory"),
        Name => Some("steps are not listed, and so have no names"),
        Signal => Some("only a job's time limit is warned of; give it to sbatch"),
        Account | Begin | Clusters | Comment | Constraint | Dependency | Hold | Licenses | MailType
        | MailUser | MinCpus | Nice | Partition | Priority | Reservation => Some("the job exists already"),
        _ => None,
    }
}

#[cfg(test)]
impl Options {
    pub(super) fn of(words: impl Iterator<Item = OsText>) -> Result<Self, Fault> {
        let line = crate::getopt::read(&Self::known(), words, crate::getopt::Rest::Operands);
        let line = line.map_err(|misuse| Fault::malformed(misuse.to_string()))?;
        Self::read(line, true, |name| (name == "SLURM_OPEN_MODE").then(|| "a".into()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(line: &str) -> Result<Options, Fault> {
        Options::of(line.split_whitespace().map(Into::into))
    }

    #[test]
    fn what_the_clients_pass_on_every_call_is_taken_in_silence() {
        for line in [
            "--unbuffered --output a --error b python",
            "-n1 --cpu-bind=q --cpus-per-task=2 --gpus=1 --nodes=1 sh -s",
            "--exclusive --nodes 2 -l bash file",
        ] {
            let mut options = read(line).unwrap();
            options.enter_job();
            assert_eq!(options.job.warnings().count(), 0, "{line}");
            assert!(options.job.appends);
        }
    }

    #[test]
    fn every_letter_has_one_meaning() {
        let mut letters: Vec<_> = Options::known().iter().filter_map(|it| it.short).collect();
        letters.sort_unstable();
        assert!(letters.windows(2).all(|pair| pair[0] != pair[1]), "{letters:?}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_new_jobs_srun_reads_what_it_is_handed_as_it_was_meant(
            line in "((-l|-u|-K|-K0|-W[0-3]|-n[0-3]|-m cyclic|-m plane=2|-m cyclic:block|-o a|--mpi=none|--x11|--cpu-bind=(cores|map_cpu:1,2)|-[a-zA-Z]\\PC{0,2}) ){0,5}",
        ) {
            if let Ok(outer) = read(&format!("{line} true")) {
                let words = outer.for_step.iter().cloned().chain(["true".into()]);
                let inner = Options::of(words).unwrap();
                let meant = |it: Options| (it.is_labelled, it.kills_on_bad_exit, it.wait, it.distribution, it.mpi, it.job.output);
                prop_assert_eq!(inner.job.warnings().count(), 0);
                prop_assert_eq!(meant(inner), meant(outer));
            }
        }
    }
}
