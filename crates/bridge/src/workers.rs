//! A few threads that take errands in turn.

use std::io;
use std::sync::{Arc, Mutex, mpsc};

use dandori_agent::inbox::detach;

type Errand = Box<dyn FnOnce() + Send>;

/// They end when it is dropped and its errands are done.
pub struct Workers(mpsc::Sender<Errand>);

impl Workers {
    pub fn start(name: &str, count: usize) -> io::Result<Self> {
        let (queue, errands) = mpsc::channel::<Errand>();
        let errands = Arc::new(Mutex::new(errands));
        for _ in 0..count {
            let errands = Arc::clone(&errands);
            let next = move || errands.lock().ok()?.recv().ok();
            detach(name, move || std::iter::from_fn(next).for_each(|errand| errand()))?;
        }
        Ok(Self(queue))
    }

    pub fn run(&self, errand: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(errand)).ok();
    }
}
