//! How large a request is: levels of wishes as parts of a machine, unless past runs know better.

use dandori_model::learn::{Estimate, Ranges};
use dandori_model::{Gpus, Program, Request, Size, Span, limits};

use crate::{Brief, Machine, Route};

/// A limit ends the job, so it lies this far above what the history says.
const MEMORY_MARGIN: f64 = 1.5;
const TIME_MARGIN: f64 = 2.0;
/// Cores beyond those that past runs kept busy, so that a program that scales is given more each time.
const CORE_MARGIN: f64 = 1.25;
const LEAST_LEARNED: Size = Size::mib(256);
const LEAST_GUESSED: Size = Size::mib(1024);
const ROUND_MINUTES: [i64; 10] = [10, 15, 30, 60, 120, 240, 360, 480, 720, 1080];
const DAY: f64 = 86_400.0;
const LAUNCHERS: [&str; 2] = ["mpirun", "mpiexec"];

/// What the command's history says.
#[derive(Debug, Clone, Copy, Default)]
pub struct Past {
    pub estimate: Estimate,
    pub ranges: Ranges,
}

impl Past {
    fn busy_cores(&self) -> Option<f64> {
        self.ranges.cpus.map(|range| range.high).or(self.estimate.cpus).map(f64::from)
    }

    pub(crate) fn memory(&self) -> Option<Size> {
        self.estimate.memory.max(self.ranges.peak_memory.map(|range| range.high))
    }

    /// The likely run time, and a long one. Fewer cores than it keeps busy stretch both.
    pub(crate) fn times_on(&self, cores: u32) -> Option<(Span, Span)> {
        let stretch = self.estimate.cpus.map_or(1.0, |busy| (f64::from(busy) / f64::from(cores)).max(1.0));
        let likely = self.estimate.seconds?;
        Some((likely.times(stretch), self.estimate.high.unwrap_or(likely).max(likely).times(stretch)))
    }
}

/// Level 1 is one and level 5 is all, with equal ratios between them.
fn count_at(level: f64, all: u32) -> u32 {
    (f64::from(all).powf((level.max(1.0) - 1.0) / 4.0).round() as u32).clamp(1, all.max(1))
}

/// Level 5 is all, and each level below it half as much.
fn part_at(level: f64) -> f64 {
    (level - 5.0).exp2()
}

/// 1M, 2M, 3M, 4M, 6M, 8M, 12M and so on.
fn round_sizes() -> impl Iterator<Item = Size> {
    (0..30).flat_map(|power| [Size::mib(1 << power), Size::mib((3 << power) / 2)])
}

fn size_below(size: Size) -> Size {
    round_sizes().take_while(|&round| round <= size).last().unwrap_or(Size::mib(1))
}

fn size_above(size: Size) -> Size {
    round_sizes().find(|&round| round >= size).unwrap_or(size)
}

fn time_above(time: Span) -> Span {
    let days = || Span::from_seconds((time.as_seconds() / DAY).ceil() * DAY).min(limits::SPAN);
    ROUND_MINUTES
        .iter()
        .map(|minutes| Span::seconds(60 * minutes))
        .find(|&it| it >= time)
        .unwrap_or_else(days)
}

fn scaled(size: Size, factor: f64) -> Size {
    Size((size.0 as f64 * factor) as u64)
}

impl Brief<'_> {
    /// The time limit that it would get if no queue had one.
    pub(crate) fn time_for(&self, cores: u32) -> Span {
        let level = (self.wishes.level("turnaround") + self.wishes.level("cost")) / 2.0;
        let wished = || Span::from_seconds(3600.0 * 4_f64.powf(level - 1.0));
        time_above(self.past.times_on(cores).map_or_else(wished, |(_, long)| long.times(TIME_MARGIN)))
    }

    /// What the wishes come to on a machine like `largest`, `less` levels lower. What is stated stays.
    pub(crate) fn size(&self, largest: &Machine, less: f64, has_gpus: bool) -> Request {
        let (stated, level) = (self.job.request, |item| self.wishes.level(item));
        let cores = count_at(level("parallelism").max(level("cpu_speed")) - less, largest.cpus);
        let busy = self.past.busy_cores().map(|busy| ((busy * CORE_MARGIN).round() as u32).max(1));
        let memory = match self.past.memory() {
            Some(peak) => size_above(scaled(peak, MEMORY_MARGIN).max(LEAST_LEARNED)),
            // Too little memory ends a job, where too few cores only slow it.
            None => {
                let wished = scaled(largest.memory, part_at(level("memory") - less.min(1.0)));
                size_above(scaled(wished, 0.85).max(LEAST_GUESSED.min(scaled(largest.memory, 0.5))))
            }
        };
        let gpus = (f64::from(largest.gpus) * part_at(level("gpu_speed") - less)).round().max(1.0);
        let is_sized = stated.exclusive || stated.ranks_per_node.is_some();
        Request {
            cpus: stated.cpus.or((!is_sized).then_some(cores.min(busy.unwrap_or(cores)))),
            memory: stated.memory.or((!stated.exclusive).then_some(memory)),
            gpus: stated.gpus.or(Gpus::try_from(gpus).ok().filter(|_| has_gpus)),
            ..stated
        }
    }

    /// Cuts what is not stated to the machine and to the route's limits, and adds a time limit.
    pub(crate) fn cut(&self, mut request: Request, machine: &Machine, route: &Route, less: f64) -> Request {
        let stated = self.job.request;
        if stated.memory.is_none() {
            let whole = Size::mib(machine.memory.0 >> 20);
            let most = if self.past.memory().is_some() { whole } else { size_below(whole) };
            request.memory = request.memory.map(|memory| memory.min(most)).filter(|_| whole > Size::ZERO);
        }
        let each = |all: Option<u32>| all.map_or(u32::MAX, |all| all / stated.node_count());
        if stated.cpus.is_none() {
            request.cpus = request.cpus.map(|cpus| cpus.min(machine.cpus).min(each(route.max_cpus)).max(1));
        }
        if stated.gpus.is_none() && request.gpus.is_some() {
            let devices = request.devices().min(machine.gpus).min(each(route.max_gpus)).max(1);
            request.gpus = f64::from(devices).try_into().ok();
        }
        if stated.nodes.is_none() && self.starts_ranks() {
            let wished = count_at(self.wishes.level("parallelism") - less, route.room_for(request));
            let within =
                |all: Option<u32>, each: u32| all.and_then(|all| all.checked_div(each)).unwrap_or(u32::MAX);
            let most = within(route.max_cpus, request.cores()).min(within(route.max_gpus, request.devices()));
            request.nodes = Some(wished.min(most).max(1));
        }
        let limits = [Some(self.time_for(request.cores())), route.max_time, machine.max_time];
        Request { time: stated.time.or(limits.into_iter().flatten().min()), ..request }
    }

    /// Any other program would leave a second node idle.
    fn starts_ranks(&self) -> bool {
        let program = &self.job.launch.program;
        matches!(program, Program::Command(_)) && LAUNCHERS.iter().any(|it| program.name().starts_with(it))
    }
}
