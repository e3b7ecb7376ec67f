//! The survey. Its items are those of the TSUBAME user survey by Kokubu, Sato and Matsuoka.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Question {
    pub item: &'static str,
    /// What it asks about, as part of a sentence.
    pub topic: &'static str,
    pub text: &'static str,
    /// The answers from 1 to 5. One that is empty is not offered.
    pub levels: [&'static str; 5],
}

const AMOUNT: [&str; 5] = ["Very little", "Little", "Average", "Much", "All there is"];
const MATTERS: [&str; 5] = ["Not at all", "A little", "Somewhat", "Much", "Above all"];
const USE: [&str; 5] = ["No", "", "Sometimes", "", "Yes"];

const fn ask(
    item: &'static str,
    topic: &'static str,
    text: &'static str,
    levels: [&'static str; 5],
) -> Question {
    Question { item, topic, text, levels }
}

#[rustfmt::skip]
pub const QUESTIONS: [Question; 20] = [
    ask("experience", "experience", "How long have you done parallel computing?",
        ["Never", "Under a year", "1 to 3 years", "3 to 10 years", "Longer"]),
    ask("turnaround", "patience", "How long may a result take, waiting included?",
        ["An hour", "4 hours", "16 hours", "3 days", "Longer"]),
    ask("cost", "a large budget", "How much may a job cost?", ["Very little", "Little", "Average", "Much", "Anything"]),
    ask("cpu_speed", "fast CPUs", "How much does the speed of the CPUs matter?", MATTERS),
    ask("memory", "memory", "How much of a machine's memory do you need?", AMOUNT),
    ask("memory_bandwidth", "fast memory", "How much does the bandwidth of memory matter?", MATTERS),
    ask("gpu_speed", "fast GPUs", "How much does the speed of GPUs matter?", MATTERS),
    ask("gpu_memory", "GPU memory", "How much GPU memory do you need?", AMOUNT),
    ask("gpu_bandwidth", "fast GPU memory", "How much does the bandwidth of GPU memory matter?", MATTERS),
    ask("storage", "storage", "How much storage do you need?", AMOUNT),
    ask("read_bandwidth", "fast reading", "How much does the speed of reading files matter?", MATTERS),
    ask("write_bandwidth", "fast writing", "How much does the speed of writing files matter?", MATTERS),
    ask("network_bandwidth", "a fast network", "How much does the bandwidth of the network matter?", MATTERS),
    ask("network_latency", "a short network delay", "How much does the delay of the network matter?", MATTERS),
    ask("network_topology", "the network's topology", "How much does the topology of the network matter?", MATTERS),
    ask("parallelism", "many cores", "How many cores can your program use at once?",
        ["One", "A few", "Tens", "Hundreds", "Thousands"]),
    ask("best_effort_queue", "best-effort queues", "Do you use a best-effort queue?", USE),
    ask("guaranteed_queue", "guaranteed queues", "Do you use a queue with guaranteed resources?", USE),
    ask("reserved_queue", "reservations", "Do you reserve nodes ahead of time?", USE),
    ask("no_checkpointing", "no interruptions", "Does your program cope with being cut short?",
        ["Yes", "", "Partly", "", "No"]),
];

impl Question {
    pub fn of(item: &str) -> Option<&'static Self> {
        QUESTIONS.iter().find(|question| question.item == item)
    }

    /// The answers that are offered, with their levels.
    pub fn choices(&self) -> impl Iterator<Item = (u8, &'static str)> + use<> {
        (1..).zip(self.levels).filter(|(_, label)| !label.is_empty())
    }
}
