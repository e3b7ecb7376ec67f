//! Workflow tools run all their steps through one program, under names that they make up. This finds the step.

use super::word::{self, hash, join};

/// What the command line of a tool's own runner says of a job.
pub enum Runner<'w> {
    Snakemake {
        /// Several for a group.
        rules: Vec<&'w str>,
        wildcards: Vec<(&'w str, &'w str)>,
        snakefile: Option<&'w str>,
    },
    /// The function and its arguments are in a pickle in this folder.
    Submitit { folder: &'w str },
}

/// What a runner adds to a job's kind.
#[derive(Clone, Copy)]
pub enum Step {
    /// The job's name and comment are made up, or repeat it.
    Known(u64),
    /// Only the job's name can tell it.
    Pickled,
}

impl<'w> Runner<'w> {
    pub fn of(program: &str, arguments: &'w [String]) -> Option<Self> {
        let values = |option: &'static str| {
            let after = arguments.iter().skip_while(move |word| *word != option).skip(1);
            after.take_while(|word| !word.starts_with("--")).map(|word| word::clip(word))
        };
        match program {
            "snakemake" => {
                let jobs = || values("--target-jobs").filter_map(|job| job.split_once(':'));
                let mut rules: Vec<_> = jobs().map(|(rule, _)| rule).collect();
                rules.sort_unstable();
                rules.dedup();
                let pairs = jobs().take(1).flat_map(|(_, wildcards)| wildcards.split(','));
                let wildcards = pairs.filter_map(|pair| pair.split_once('=')).collect();
                let snakefile = values("--snakefile").next();
                (!rules.is_empty()).then_some(Self::Snakemake { rules, wildcards, snakefile })
            }
            "submitit.core._submit" => Some(Self::Submitit { folder: word::clip(arguments.first()?) }),
            _ => None,
        }
    }
}

/// The kind of a job that is a step of a workflow.
pub fn kind(step: Option<Step>, script: Option<&str>, name: Option<&str>, user: &str) -> Option<u64> {
    match (step, name) {
        (Some(Step::Known(step)), _) => Some(join(hash("rule"), step)),
        // The default name is everyone's.
        (Some(Step::Pickled), None | Some("submitit")) => Some(join(hash("pickle"), hash(user))),
        (Some(Step::Pickled), Some(name)) => Some(join(hash("pickle"), word::step(name))),
        (None, name) => {
            let (script, name) = script.zip(name)?;
            let says_step = script.starts_with('.') || name.starts_with("nf-") || name.starts_with("parsl.");
            says_step.then(|| join(hash("step"), word::step(name)))
        }
    }
}
