//! Finds the programs in a command line or script, and the parameters that they are given.

use std::collections::BTreeMap;

use dandori_model::Size;

use super::programs::{self, Wrapper};
use super::shell::Shell;
use super::word::{self, base_name, clip, hash, head, join};
use super::workflow::{Runner, Step};
use super::{Parameter, Role};

const MOST_PARAMETERS: usize = 48;
const MOST_PROGRAMS: usize = 8;
const MOST_WORDS: usize = 256;
const MOST_COMMANDS: usize = 256;
const DEEPEST_SHELL: usize = 3;
/// This much is read at each end of a long text. What lies between is nearly always data.
const TEXT_END: usize = 8192;

pub struct Reader<'a> {
    inputs: &'a BTreeMap<String, Size>,
    /// Those that do the work, each once.
    programs: Vec<u64>,
    /// Stands in for the programs where there is only housekeeping.
    first_chore: Option<u64>,
    pub parameters: Vec<Parameter>,
    /// The file name of the shell script that is run, if one is.
    pub script_name: Option<String>,
    pub step: Option<Step>,
    /// Those of the inputs that are run.
    pub program_files: Vec<&'a String>,
    commands: usize,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub fn new(inputs: &'a BTreeMap<String, Size>) -> Self {
        let (programs, parameters) = (Vec::new(), Vec::with_capacity(16));
        Self {
            inputs,
            programs,
            first_chore: None,
            parameters,
            script_name: None,
            step: None,
            program_files: Vec::new(),
            commands: 0,
            depth: 0,
        }
    }

    pub fn program(&self) -> u64 {
        self.programs.iter().copied().reduce(join).or(self.first_chore).unwrap_or_default()
    }

    /// A script is known by what it runs, since its own name is often made up for the occasion.
    pub fn script(&mut self, text: &str, command: &[String]) {
        let command = if command.len() > 1 && programs::is_shell(base_name(clip(&command[0]))) {
            &command[1..]
        } else {
            command
        };
        let arguments = command.get(1..).unwrap_or_default();
        self.script_name = command.first().map(|path| base_name(clip(path)).into());
        let first_line = clip(text).lines().next().unwrap_or_default();
        if first_line.starts_with("#!") && !word::tokens(first_line).any(programs::is_shell) {
            self.code(text, true);
        } else {
            self.shell(text, arguments);
        }
        self.arguments(hash("script"), arguments);
    }

    fn shell(&mut self, text: &str, arguments: &[String]) {
        self.depth += 1;
        let start = head(text, TEXT_END);
        if text.len() <= 2 * TEXT_END {
            self.commands(text, arguments);
        } else {
            let end = &text[text.ceil_char_boundary(text.len() - TEXT_END)..];
            self.commands(start.rsplit_once('\n').map_or(start, |cut| cut.0), arguments);
            // Only the last line is sure not to lie inside a here-document.
            self.commands(end.trim_end().rsplit_once('\n').map_or("", |cut| cut.1), arguments);
        }
        self.depth -= 1;
    }

    fn commands(&mut self, text: &str, arguments: &[String]) {
        let mut shell = Shell::new(text, arguments);
        while self.commands < MOST_COMMANDS
            && let Some(simple) = shell.next()
        {
            self.commands += 1;
            let words = simple.words.iter().skip_while(|word| programs::is_keyword(word));
            for (name, value) in words.map_while(|word| assignment(word)) {
                shell.set(name, value);
            }
            self.command(&simple.words, simple.fed);
        }
    }

    pub fn command(&mut self, words: &[String], fed: Option<&str>) {
        let mut words = &words[..words.len().min(MOST_WORDS)];
        while let Some((first, rest)) = words.split_first() {
            let (first, name) = (clip(first), base_name(clip(first)));
            words = rest;
            if let Some((name, value)) = assignment(first) {
                self.value(hash("environment"), name, value);
            } else if let Some(wrapper) = programs::wrapper(name).filter(|_| !rest.is_empty()) {
                words = self.unwrap(name, &wrapper, rest);
                if words.is_empty() {
                    self.first_chore.get_or_insert(hash(name));
                }
            } else if programs::is_shell(name) || programs::is_interpreter(name) {
                self.note_program_file(first);
                return self.interpreted(name, rest, fed);
            } else if !programs::is_keyword(first) {
                return self.run(first, name.ends_with(".sh"), rest, fed);
            }
        }
    }

    fn unwrap<'w>(&mut self, name: &str, wrapper: &Wrapper, mut words: &'w [String]) -> &'w [String] {
        let mut operands = wrapper.operands;
        while let Some((first, rest)) = words.split_first() {
            let first = clip(first);
            let numeric = rest.first().is_some_and(|next| word::number(next, 1.0).is_some());
            let values = if !first.starts_with('-') {
                let Some(fewer) = operands.checked_sub(1) else { break };
                operands = fewer;
                0
            } else if wrapper.valued.contains(&first) || (numeric && operands == 0 && !first.contains('=')) {
                rest.len().min(1 + usize::from(programs::takes_two(first)))
            } else {
                0
            };
            if first.starts_with('-') {
                self.arguments(hash(name), &words[..=values]);
            }
            words = &rest[values..];
        }
        words
    }

    fn interpreted(&mut self, name: &str, mut words: &[String], fed: Option<&str>) {
        let shell = programs::is_shell(name);
        while let Some((first, rest)) = words.split_first() {
            let first = clip(first);
            if !first.starts_with('-') {
                return self.run(first, shell, rest, fed);
            }
            let short = !first.starts_with("--");
            let inline =
                if shell { short && first.ends_with('c') } else { matches!(first, "-c" | "-e" | "-E") };
            if let Some((text, arguments)) = rest.split_first().filter(|_| inline) {
                if shell && self.depth < DEEPEST_SHELL {
                    // The first word after the text is `$0`.
                    return self.shell(text, arguments.get(1..).unwrap_or_default());
                }
                self.code(text, true);
                return self.arguments(hash("script"), arguments);
            }
            let valued = matches!(first, "-W" | "-X" | "-I" | "-cp" | "-classpath")
                || (shell && short && first.ends_with('o'))
                || rest.first().is_some_and(|next| word::number(next, 1.0).is_some());
            let values = rest.len().min(valued.into());
            self.arguments(hash("interpreter"), &words[..=values]);
            words = &rest[values..];
        }
        match fed {
            Some(text) => self.code(text, true),
            None => self.note_program(hash(name)),
        }
    }

    fn run(&mut self, path: &str, is_script: bool, arguments: &[String], fed: Option<&str>) {
        self.note_program_file(path);
        let name = base_name(path);
        if let Some(runner) = Runner::of(name, arguments) {
            return self.runner(hash(name), runner);
        }
        let program = if is_script { word::script_stem(name) } else { hash(name) };
        if self.depth == 0 && (is_script || name.starts_with('.')) {
            self.script_name = Some(name.into());
        }
        if self.depth > 0 && programs::is_housekeeping(name) {
            self.first_chore.get_or_insert(program);
            // The bounds of a loop are parameters, and the text of a message is not.
            if matches!(name, "for" | "[" | "[[" | "test" | "cat" | "cp") {
                self.arguments(program, arguments);
            }
        } else {
            self.note_program(program);
            self.add(join(program, hash("path")), hash(path), None, Role::Context);
            self.arguments(program, arguments);
        }
        if let Some(text) = fed {
            self.code(text, false);
        }
    }

    /// The rest of its command line, and of the script around it, is the tool's own business.
    fn runner(&mut self, program: u64, runner: Runner) {
        self.parameters.clear();
        let (step, place) = match runner {
            Runner::Snakemake { rules, wildcards, snakefile } => {
                wildcards.into_iter().for_each(|(name, value)| self.value(program, name, value));
                (Step::Known(rules.into_iter().map(hash).fold(program, join)), snakefile.unwrap_or_default())
            }
            Runner::Submitit { folder } => (Step::Pickled, folder),
        };
        self.step = Some(step);
        self.note_program_file(place);
        self.add(join(program, hash("path")), hash(place), None, Role::Context);
        self.add(join(program, hash("shape")), word::shape(place), None, Role::Context);
    }

    fn note_program_file(&mut self, path: &str) {
        self.program_files.extend(self.inputs.get_key_value(path).map(|(path, _)| path));
    }

    fn note_program(&mut self, program: u64) {
        if self.programs.len() < MOST_PROGRAMS && !self.programs.contains(&program) {
            self.programs.push(program);
        }
    }

    /// Text in a language that is not known. Its numbers are parameters, named by the word before them.
    fn code(&mut self, text: &str, is_program: bool) {
        let (mut shape, mut before) = (0, "");
        let lines = head(text, TEXT_END).lines().filter(|line| !line.trim_start().starts_with('#'));
        for token in lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"._".contains(c))) {
            if word::number(token, 1e6).is_some() {
                self.value(hash("code"), before, token);
            } else if !token.is_empty() {
                (shape, before) = (join(shape, word::shape(token)), token);
            }
        }
        if is_program {
            self.note_program(shape);
        }
    }

    fn arguments(&mut self, program: u64, words: &[String]) {
        let is_option =
            |word: &str| word.len() > 1 && word.starts_with('-') && word::number(word, 1.0).is_none();
        let mut words = words.iter().take(MOST_WORDS).map(|word| clip(word)).peekable();
        while let Some(word) = words.next() {
            if !is_option(word) {
                let (name, value) = assignment(word).unwrap_or(("", word));
                self.value(program, name, value);
                continue;
            }
            let name = word.trim_start_matches('-');
            let attached = name.split_at_checked(1).filter(|cut| word::number(cut.1, 1.0).is_some());
            let (name, value) = (name.split_once('=').or(attached.filter(|_| !word.starts_with("--"))))
                .unwrap_or_else(|| (name, words.next_if(|next| !is_option(next)).unwrap_or_default()));
            self.value(program, name, value);
        }
    }

    /// A positional has no name, and is told from the others by its place.
    fn value(&mut self, program: u64, name: &str, value: &str) {
        if self.parameters.len() >= MOST_PARAMETERS {
            return;
        }
        let key = join(program, hash(name));
        let m = if program == hash("sleep") { 60.0 } else { 1e6 };
        if let Some(size) = self.inputs.get(value) {
            self.add(key, hash(value), None, Role::Argument);
            self.add(join(key, 1), size.0, Some(size.0 as f64), Role::Size);
        } else if name.as_bytes().windows(4).any(|part| part.eq_ignore_ascii_case(b"seed")) {
            self.add(key, hash(value), None, Role::Context);
        } else if let Some(number) = word::number(value, m) {
            let role = if word::is_round(number) { Role::Round } else { Role::Ragged };
            self.add(key, number.to_bits(), Some(number), role);
        } else {
            let number = word::inner_number(value);
            self.add(key, hash(value), number, if number.is_some() { Role::Inner } else { Role::Argument });
        }
    }

    pub fn add(&mut self, mut key: u64, word: u64, number: Option<f64>, role: Role) {
        while self.parameters.iter().any(|known| known.key == key as u32) {
            key = key.wrapping_add(0x9e37_79b9);
        }
        if self.depth == 0 || self.parameters.len() < MOST_PARAMETERS {
            self.parameters.push(Parameter::new(key, word, number, role));
        }
    }
}

fn assignment(word: &str) -> Option<(&str, &str)> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
    word.split_once('=').filter(|(name, _)| is_name(name))
}
