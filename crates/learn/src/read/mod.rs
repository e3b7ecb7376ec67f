//! Turns a description into the few numbers by which jobs are compared. No text is kept.

mod command;
mod programs;
mod shell;
#[cfg(test)]
mod tests;
mod word;
mod workflow;

use dandori_model::learn::Description;

use command::Reader;
use word::{clip, hash, join};
use workflow::Step;

const MOST_LABELS: usize = 12;
const MOST_INPUTS: usize = 4096;

/// A program, or a step of a workflow. A job with no command is of its user's kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kind(u64);

impl Kind {
    /// All jobs with no command, whoever ran them.
    pub(crate) const UNKNOWN: Self = Self(0);

    /// The program behind any wrappers, as a number that a database can hold.
    pub fn number_of(job: &Description) -> u64 {
        Traits::of(job).kind.0 >> 1
    }
}

/// Where a parameter comes from, which says how likely it is to set the amount of work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The size of an input.
    Size,
    /// A number with few digits, as people choose them.
    Round,
    Ragged,
    /// A number inside a word.
    Inner,
    /// Any other word of the command.
    Argument,
    Cores,
    Limit,
    /// Who runs it, where, and under which name.
    Context,
}

#[derive(Debug, Clone, Copy)]
pub struct Parameter {
    pub key: u32,
    /// The hash of its value.
    pub word: u32,
    /// Not a number if there is none, which saves a quarter of the size.
    log: f32,
    pub role: Role,
}

impl Parameter {
    fn new(key: u64, word: u64, number: Option<f64>, role: Role) -> Self {
        let log =
            number.filter(|&number| number > 0.0).map_or(f64::NAN, |number| number.ln().clamp(-50.0, 50.0));
        Self { key: key as u32, word: join(0, word) as u32, log: log as f32, role }
    }

    /// The logarithm of its value, if that is a number above zero.
    pub fn log(self) -> Option<f32> {
        Some(self.log).filter(|log| !log.is_nan())
    }
}

/// Amounts are logarithms.
#[derive(Debug, Clone)]
pub struct Traits {
    pub kind: Kind,
    pub has_command: bool,
    pub user: u32,
    /// The same for jobs that agree in all their parameters.
    pub signature: u32,
    pub cpus: f32,
    pub time_limit: Option<f32>,
    pub memory_limit: Option<f32>,
    /// Hashes of the name, its shape, and the labels that most logs have. Zero where there is none.
    pub facts: [u32; 5],
    /// In the order of their keys.
    pub parameters: Box<[Parameter]>,
}

impl Traits {
    pub fn of(job: &Description) -> Self {
        Self::read(job, job.script.as_deref())
    }

    /// As a log would show the job, which has the path of a script but not its text.
    pub fn as_logged(job: &Description) -> Self {
        Self::read(job, None)
    }

    fn read(job: &Description, script: Option<&str>) -> Self {
        let mut reader = Reader::new(&job.inputs);
        match script {
            Some(text) => reader.script(text, &job.command),
            None => reader.command(&job.command, None),
        }
        let has_command = script.is_some() || !job.command.is_empty();
        let says_more = !matches!(reader.step, Some(Step::Known(_)));
        let [name, comment] =
            [&job.name, &job.comment].map(|it| it.as_deref().filter(|_| says_more).map(clip));
        let kind = match workflow::kind(reader.step, reader.script_name.as_deref(), name, &job.user) {
            Some(step) => step,
            None if has_command => join(hash("program"), reader.program()),
            None => join(hash("user"), hash(&job.user)),
        };
        let cpus = f64::from(job.cpus.max(1));
        let time_limit = job.time_limit.map(|limit| limit.as_seconds()).filter(|&limit| limit > 0.0);
        let memory_limit = job.memory_limit.map(|limit| limit.0 as f64).filter(|&limit| limit > 0.0);
        // The size of a program must not pass for that of its input.
        let is_data = |(path, _): &(&String, _)| !reader.program_files.contains(path);
        let data = job.inputs.iter().take(MOST_INPUTS).filter(is_data);
        let (files, bytes) =
            data.fold((0, 0.0), |(files, bytes), (_, size)| (files + 1, bytes + size.0 as f64));
        let input = (files > 1 || (files == 1 && !has_size(&reader.parameters))).then_some(bytes);
        for (key, amount, role) in [
            ("cpus", Some(cpus), Role::Cores),
            ("time", time_limit, Role::Limit),
            ("memory", memory_limit, Role::Limit),
            ("input", input, Role::Size),
        ] {
            if let Some(amount) = amount {
                reader.add(hash(key), amount.to_bits(), Some(amount), role);
            }
        }
        reader.add(hash("user"), hash(&job.user), None, Role::Context);
        for (key, text) in [("name", name), ("comment", comment)] {
            if let Some(text) = text {
                let number = word::inner_number(text);
                reader.add(hash(key), hash(text), number, Role::Context);
                reader.add(join(hash(key), 1), word::shape(text), None, Role::Context);
            }
        }
        for (key, value) in job.labels.iter().take(MOST_LABELS) {
            reader.add(join(hash("label"), hash(key)), hash(value), None, Role::Context);
        }
        let mut parameters = reader.parameters;
        parameters.sort_unstable_by_key(|parameter| parameter.key);
        let label = |keys: &[&str]| keys.iter().find_map(|&key| job.labels.get(key)).map(|value| hash(value));
        let facts = [
            name.map(hash),
            name.map(word::shape),
            label(&["executable", "folder"]),
            label(&["queue", "partition"]),
            label(&["group"]),
        ];
        Self {
            kind: Kind(kind),
            has_command,
            user: hash(&job.user) as u32,
            signature: parameters.iter().fold(0, |all, one| join(join(all, one.key.into()), one.word.into()))
                as u32,
            cpus: cpus.ln() as f32,
            time_limit: time_limit.map(|limit| limit.ln() as f32),
            memory_limit: memory_limit.map(|limit| limit.ln() as f32),
            facts: facts.map(|fact| fact.unwrap_or_default() as u32),
            parameters: parameters.as_slice().into(),
        }
    }

    pub fn get(&self, key: u32) -> Option<Parameter> {
        let place = self.parameters.binary_search_by_key(&key, |parameter| parameter.key).ok()?;
        Some(self.parameters[place])
    }

    pub fn word(&self, key: u32) -> Option<u32> {
        self.get(key).map(|parameter| parameter.word)
    }

    pub fn log(&self, key: u32) -> Option<f32> {
        self.get(key)?.log()
    }
}

fn has_size(parameters: &[Parameter]) -> bool {
    parameters.iter().any(|parameter| parameter.role == Role::Size)
}
