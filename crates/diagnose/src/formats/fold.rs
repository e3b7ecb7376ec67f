//! Folding entries and returns into a tree of call contexts.

use std::collections::HashMap;
use std::hash::Hash;

use dandori_model::calls::{CONTEXTS, CallContext, DEPTH, NAME, Process};

/// Calls nested deeper than this are only counted, to match their returns.
const STACK: usize = 4096;

/// The calls of one process so far. A function is known by a `Key`, such as its name or address.
pub struct Fold<Key> {
    nodes: Vec<Node<Key>>,
    index: HashMap<(Option<u32>, Key), u32>,
    threads: HashMap<u64, Stack>,
    is_full: bool,
}

struct Node<Key> {
    key: Key,
    caller: Option<u32>,
    depth: usize,
    count: u64,
}

#[derive(Default)]
struct Stack {
    frames: Vec<Option<u32>>,
    beyond: usize,
}

impl<Key> Default for Fold<Key> {
    fn default() -> Self {
        Self { nodes: Vec::new(), index: HashMap::new(), threads: HashMap::new(), is_full: false }
    }
}

impl<Key: Copy + Eq + Hash> Fold<Key> {
    pub fn enter(&mut self, thread: u64, key: Key) {
        let caller = self.threads.get(&thread).and_then(|stack| *stack.frames.last()?);
        let known = self.index.get(&(caller, key)).copied();
        let context = known.or_else(|| self.add(caller, key));
        if let Some(node) = context.and_then(|context| self.nodes.get_mut(context as usize)) {
            node.count += 1;
        }
        let stack = self.threads.entry(thread).or_default();
        if stack.frames.len() < STACK {
            stack.frames.push(context.or(caller));
        } else {
            stack.beyond += 1;
        }
    }

    pub fn leave(&mut self, thread: u64) {
        match self.threads.get_mut(&thread) {
            Some(stack) if stack.beyond > 0 => stack.beyond -= 1,
            Some(stack) => drop(stack.frames.pop()),
            None => {}
        }
    }

    /// Returns from all but the outermost `depth` calls.
    pub fn unwind(&mut self, thread: u64, depth: usize) {
        if let Some(stack) = self.threads.get_mut(&thread) {
            stack.frames.truncate(depth);
            stack.beyond = 0;
        }
    }

    /// How many calls are open.
    pub fn depth(&self, thread: u64) -> usize {
        self.threads.get(&thread).map_or(0, |stack| stack.frames.len())
    }

    /// A recursive call joins the outer one, since how deep it goes depends on the data.
    fn add(&mut self, caller: Option<u32>, key: Key) -> Option<u32> {
        let node = |context: u32| self.nodes.get(context as usize);
        let outer = std::iter::successors(caller, |&context| node(context)?.caller)
            .find(|&context| node(context).is_some_and(|node| node.key == key));
        let depth = caller.and_then(node).map_or(0, |node| node.depth) + 1;
        if outer.is_some() || depth > DEPTH {
            return outer;
        }
        if self.nodes.len() >= CONTEXTS {
            self.is_full = true;
            return None;
        }
        let context = self.nodes.len() as u32;
        self.nodes.push(Node { key, caller, depth, count: 0 });
        self.index.insert((caller, key), context);
        Some(context)
    }

    /// `describe` gives a function's name and whether it is a library's. One without is left out.
    pub fn process<'a>(&self, describe: impl Fn(Key) -> Option<(&'a str, bool)>) -> Process {
        let mut contexts: Vec<CallContext> = Vec::new();
        let mut places: Vec<Option<u32>> = Vec::new();
        let mut known = HashMap::new();
        for node in &self.nodes {
            let caller = node.caller.and_then(|caller| *places.get(caller as usize)?);
            let Some((name, is_library)) = describe(node.key) else {
                places.push(caller);
                continue;
            };
            let place = *known.entry((caller, name)).or_insert_with(|| {
                contexts.push(CallContext {
                    name: short_name(name),
                    caller,
                    is_library,
                    ..Default::default()
                });
                contexts.len() - 1
            });
            contexts[place].count += node.count;
            places.push(Some(place as u32));
        }
        let open = self.threads.values().flat_map(|stack| stack.frames.iter().flatten());
        for place in open.filter_map(|&context| *places.get(context as usize)?) {
            contexts[place as usize].is_open = true;
        }
        Process { contexts, is_partial: self.is_full, ..Default::default() }
    }
}

/// A name as a recording may hold it: short, and safe to print.
pub fn short_name(name: &str) -> String {
    name[..name.floor_char_boundary(NAME)].replace(char::is_control, "?")
}

/// Numbers for names, so that each is stored once.
#[derive(Default)]
pub(super) struct Names {
    numbers: HashMap<String, u32>,
    names: Vec<String>,
}

impl Names {
    const MOST: usize = 200_000;

    /// Names beyond the limit share a number that has no name.
    pub fn number(&mut self, name: &str) -> u32 {
        let name = &name[..name.floor_char_boundary(NAME)];
        if let Some(&number) = self.numbers.get(name) {
            return number;
        }
        let number = self.names.len() as u32;
        if self.names.len() < Self::MOST {
            self.names.push(name.into());
            self.numbers.insert(name.into(), number);
        }
        number
    }

    pub fn name(&self, number: u32) -> Option<&str> {
        self.names.get(number as usize).map(String::as_str)
    }
}
