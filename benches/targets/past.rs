//! Writes a site's past into a new database, by taking the real engine through it on a simulated clock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow};
use dandori_model::samples::LoadLevel;
use dandori_model::wire::{Exchange, Order, PROTOCOL, Serial};
use dandori_model::{JobId, Moment, NodeId, RunId, Size, Span, Submission};
use dandori_server::engine::{Ends, Engine, Rules, Submitter};
use dandori_store::{Cluster, Spec, Store};
use fastrand::Rng;
use serde_json::{Value, json};

/// Its name, its cores, the GiB and minutes that it typically takes, the part of its cores that it keeps busy, and
/// its licence.
type Program = (&'static str, u32, f64, f64, f64, Option<&'static str>);

const PROGRAMS: [Program; 10] = [
    ("simpleFoam", 16, 20.0, 40.0, 0.93, None),
    ("bwa", 8, 9.0, 20.0, 0.85, None),
    ("abaqus", 8, 24.0, 25.0, 0.6, Some("abaqus")),
    ("train.py", 4, 12.0, 45.0, 0.45, None),
    ("gmx", 8, 3.0, 35.0, 0.97, None),
    ("matlab", 2, 4.0, 15.0, 0.5, Some("matlab")),
    ("Rscript", 1, 2.0, 8.0, 0.95, None),
    ("samtools", 2, 1.0, 4.0, 0.7, None),
    ("ffmpeg", 4, 0.5, 6.0, 0.8, None),
    ("python3", 1, 1.0, 10.0, 0.9, None),
];
const PROJECTS: [&str; 5] = ["fluids", "genomics", "structures", "imaging", "materials"];
const USERS: usize = 20;
/// Submits job 1, and more jobs than any other.
pub const FIRST_USER: &str = "fluids1";
/// How many there are of each kind, and their cores.
const NODES: [(&str, u32, u32); 3] = [("rack", 12, 32), ("fat", 4, 48), ("desk", 4, 8)];
/// The last jobs must have ended by the present.
const TO_DRAIN: Span = Span::seconds(8 * 3600);
const EVENTS_IN_A_COMMIT: u64 = 200;

#[derive(Clone, Copy)]
pub struct Past {
    pub tasks: u32,
    pub days: u32,
    /// The tasks are one array, and not a job each.
    pub is_array: bool,
}

struct Site {
    rng: Rng,
    now: Moment,
    engine: Engine,
    store: Store,
    programs: BTreeMap<JobId, Program>,
    ends: BinaryHeap<Reverse<(Moment, NodeId, RunId)>>,
    reports: BTreeMap<RunId, Value>,
    events: u64,
    exchanges: BTreeMap<NodeId, u64>,
    ids: BTreeMap<String, NodeId>,
    /// What each run keeps busy, and where.
    busy: BTreeMap<RunId, (NodeId, f32, Size)>,
    next_load: Moment,
}

impl Past {
    /// `folder` is a server's own.
    pub fn write(self, folder: &Path) -> Result<()> {
        let mut cluster = Cluster { id: "0123456789abcdef".into(), signing_key: [0; 32] };
        getrandom::fill(&mut cluster.signing_key)?;
        let length = Span::seconds(i64::from(self.days) * 86_400);
        let now = Moment::from(SystemTime::now()) - length - TO_DRAIN;
        let mut store = Store::open(folder, &cluster)?;
        let engine = Engine::load(now, store.load()?, Rules::default());
        let (programs, ends, reports, busy, ids, exchanges) = Default::default();
        let (rng, next_load) = (Rng::with_seed(5), now);
        let mut site = Site {
            rng,
            now,
            engine,
            store,
            programs,
            ends,
            reports,
            events: 0,
            exchanges,
            ids,
            busy,
            next_load,
        };
        site.set_up()?;
        if self.is_array {
            site.submit(0, PROGRAMS[7], json!({"array": format!("1-{}", self.tasks)}))?;
        }
        for number in 0..if self.is_array { 0 } else { self.tasks } {
            site.run_until(
                now + length.times(busy_by_day(f64::from(number) / f64::from(self.tasks), self.days)),
            )?;
            // A few users submit most, and each keeps to a few programs.
            let user = if number == 0 { 0 } else { (site.rng.f64().powi(2) * USERS as f64) as usize };
            let program = PROGRAMS[(user + 3 * site.rng.usize(..3)) % PROGRAMS.len()];
            site.submit(user, program, json!("one"))?;
        }
        site.run_until(Moment::NEVER)?;
        site.commit()
    }
}

/// When this part of the jobs has arrived, as a part of the whole time. They come in daily and weekly waves.
fn busy_by_day(part: f64, days: u32) -> f64 {
    let wave = |length: f64, depth: f64| {
        let turns = std::f64::consts::TAU * f64::from(days) / length;
        depth * (part * turns).sin() / turns
    };
    part + wave(1.0, 0.35) + wave(7.0, 0.2)
}

impl Site {
    fn set_up(&mut self) -> Result<()> {
        let licenses = [("abaqus", 8), ("matlab", 6)]
            .map(|(name, seats)| json!({"license": {"name": name, "seats": seats}}));
        for definition in licenses.into_iter().chain(PROJECTS.map(|name| json!({"project": {"name": name}})))
        {
            self.engine.define(self.now, serde_json::from_value(definition)?)?;
        }
        for (kind, count, cpus) in NODES {
            for number in 1..=count {
                let name = format!("{kind}{number:02}");
                let node = self.engine.join(&name, None)?;
                self.ids.insert(name, node);
                let capacity = json!({"cpus": cpus, "memory": u64::from(cpus) << 33});
                let hello =
                    json!({"version": dandori_model::VERSION, "life": "", "capacity": capacity, "begun": []});
                self.exchange(node, json!({"hello": hello, "traits": {}, "reports": []}))?;
            }
        }
        Ok(())
    }

    fn submit(&mut self, user: usize, program: Program, tasks: Value) -> Result<()> {
        let (name, cpus, memory, minutes, _, license) = program;
        let (project, case) = (PROJECTS[user % PROJECTS.len()], self.rng.u32(..500));
        let submission: Submission = serde_json::from_value(json!({
            "name": format!("{name} case {case}"),
            "launch": {"program": {"command": [name, format!("case{case}")]}, "folder": "/"},
            "request": {"cpus": cpus, "memory": (2.0 * memory) as u64 * (1 << 30), "time": 4.0 * 60.0 * minutes},
            "placement": {"project": project, "licenses": BTreeMap::from_iter(license.map(|name| (name, 1)))},
            "tasks": tasks,
        }))?;
        let user = &format!("{project}{}", user / PROJECTS.len() + 1);
        let submitter = Submitter { user, account: user, parent: None };
        let (id, indices) = self.engine.submit(self.now, submitter, &submission, &Ends::new());
        let spec = json!({"launch": submission.launch, "indices": indices, "has_lines": false});
        self.store.add_spec(id, user, None, &mut serde_json::from_value::<Spec>(spec)?)?;
        self.programs.insert(id, program);
        self.plan()
    }

    fn exchange(&mut self, node: NodeId, mut exchange: Value) -> Result<()> {
        self.events += 1;
        let sequence = self.exchanges.entry(node).and_modify(|count| *count += 1).or_default();
        exchange["protocol"] = PROTOCOL.into();
        exchange["serial"] = json!({"session": 1, "sequence": sequence});
        exchange["now"] = json!(self.now);
        let exchange: Exchange = serde_json::from_value(exchange)?;
        self.engine.exchange(self.now, node, exchange).map_err(|_| anyhow!("an exchange was not applied"))?;
        self.plan()
    }

    fn run_until(&mut self, moment: Moment) -> Result<()> {
        while let Some(&Reverse((end, node, run))) = self.ends.peek().filter(|next| next.0.0 <= moment) {
            self.ends.pop();
            self.advance(end)?;
            self.busy.remove(&run);
            let report = self.reports.remove(&run);
            self.exchange(node, json!({"reports": [{"ended": report}]}))?;
            if self.events.is_multiple_of(EVENTS_IN_A_COMMIT) {
                self.commit()?;
            }
        }
        if moment == Moment::NEVER { Ok(()) } else { self.advance(moment) }
    }

    /// Notes the load on the way, as finely as a server would still have it.
    fn advance(&mut self, to: Moment) -> Result<()> {
        while self.next_load < to {
            let age = (Moment::from(SystemTime::now()) - self.next_load).as_seconds() / 86_400.0;
            let step = Span::seconds(if age > 33.0 {
                86_400
            } else if age > 2.1 {
                3600
            } else {
                300
            });
            let from = self.next_load - Span::micros(self.next_load.as_micros() % step.as_micros());
            self.store.add_loads(from, step, &self.loads())?;
            self.next_load = from + step;
        }
        self.now = to;
        Ok(())
    }

    fn loads(&self) -> Vec<(Option<NodeId>, LoadLevel)> {
        let mut levels = BTreeMap::<_, LoadLevel>::new();
        for node in self.engine.nodes() {
            for key in [None, self.ids.get(&node.name).copied()] {
                let level = levels.entry(key).or_default();
                level.cpus += node.cpus as f32;
                level.reserved += node.reserved.cpus as f32;
                level.memory = level.memory + node.memory;
                level.memory_reserved = level.memory_reserved + node.reserved.memory;
            }
        }
        for &(node, cores, memory) in self.busy.values() {
            for key in [None, Some(node)] {
                let level = levels.entry(key).or_default();
                (level.busy, level.memory_used) = (level.busy + cores, level.memory_used + memory);
            }
        }
        levels.entry(None).or_default().waiting = self.engine.summary().tasks.queued as f32;
        levels.into_iter().collect()
    }

    fn plan(&mut self) -> Result<()> {
        self.engine.plan(self.now);
        for node in self.engine.take_rings() {
            let last = Serial { session: 1, sequence: self.exchanges.get(&node).copied().unwrap_or(0) };
            for order in self.engine.take_orders(node, last) {
                if let Order::Start(task) = order {
                    self.start(node, task.run, task.job)?;
                }
            }
        }
        Ok(())
    }

    fn start(&mut self, node: NodeId, run: RunId, job: JobId) -> Result<()> {
        let &(_, cpus, memory, minutes, busy, _) =
            self.programs.get(&job).context("an unknown job was started")?;
        let seconds = 60.0 * minutes * (2.0 * self.rng.f64() - 1.0).exp();
        let ended = self.now + Span::from_seconds(seconds);
        let peak = (memory * (0.6 + 0.8 * self.rng.f64()) * f64::from(1 << 30)) as u64;
        let cpu_seconds = seconds * f64::from(cpus) * busy;
        let report = json!({
            "run": run, "started": self.now, "ended": ended, "stdout": "nothing", "stderr": "nothing",
            "ending": {"finished": {"code": u8::from(self.rng.u32(..40) == 0)}},
            "usage": {"seconds": seconds, "cpu_seconds": cpu_seconds, "peak_memory": peak, "read": 0, "written": 0},
        });
        self.reports.insert(run, report);
        self.busy.insert(run, (node, (cpu_seconds / seconds) as f32, Size(peak)));
        self.ends.push(Reverse((ended, node, run)));
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.store.write(&self.engine.take_changes(self.now))?;
        self.store.commit()?;
        self.programs.retain(|&job, _| self.engine.is_unfinished(job));
        Ok(())
    }
}
