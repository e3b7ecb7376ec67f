//! Reads each option's value into a [`Job`].

use dandori_model::OsText;
use dandori_model::notices::NotifyOn;

use super::{Hosts, Job, Opt};
use crate::Fault;
use crate::values::{self, GpuCount, Gres};

const MEMORY: &str = "write a whole number with K, M, G or T, like 1500M";
const GPUS: &str = "write N or MODEL:N, for one model";

/// An option's value, on its way to being read.
struct Value<'a> {
    long: &'static str,
    text: &'a str,
}

impl Value<'_> {
    fn read<T>(&self, reader: impl FnOnce(&str) -> Option<T>, hint: &str) -> Result<T, Fault> {
        reader(self.text).ok_or_else(|| self.invalid(hint))
    }

    fn invalid(&self, hint: &str) -> Fault {
        Fault::malformed(format!("Invalid --{} specification {:.80?}; {hint}", self.long, self.text))
    }

    fn count(&self) -> Result<Option<u32>, Fault> {
        let Self { long, text } = self;
        let invalid =
            || format!("Invalid numeric value {text:.80?} for --{long}; give a whole number above zero");
        values::count(text).map(Some).ok_or_else(|| Fault::refused(invalid()))
    }

    fn gpus(&self) -> Result<Option<GpuCount>, Fault> {
        self.read(GpuCount::read, GPUS).map(|gpus| Some(gpus).filter(|gpus| gpus.count > 0))
    }

    /// An empty one takes back what was said before.
    fn word(&self) -> Option<String> {
        Some(self.text.to_owned()).filter(|text| !text.is_empty())
    }

    fn unsupported(&self, why: &str) -> Fault {
        Fault::refused(format!("--{} cannot be honoured: {why}", self.long))
    }
}

impl Job {
    /// `long` is the option's name, for messages.
    pub fn set(&mut self, option: Opt, long: &'static str, value: Option<&OsText>) -> Result<(), Fault> {
        let (text, bytes) =
            (value.map(OsText::lossy).unwrap_or_default(), value.filter(|it| !it.0.is_empty()));
        let it = Value { long, text: &text };
        let hosts = || match bytes {
            Some(path) if option == Opt::NodeFile || path.0.contains(&b'/') => {
                Ok(Some(Hosts::File(path.clone())))
            }
            Some(_) => Hosts::named(&text).map(Some).map_err(|invalid| it.invalid(&invalid.0)),
            None => Ok(None),
        };
        let stream = || {
            bytes
                .map(|path| if text.eq_ignore_ascii_case("none") { "/dev/null".into() } else { path.clone() })
        };
        match option {
            Opt::Name => self.name = it.word(),
            Opt::Comment => self.comment = it.word(),
            Opt::Array => {
                let invalid = || {
                    Fault::refused(format!(
                        "Batch job submission failed: Invalid job array specification; write it like 0-15, 1,3,5 or \
                         0-90:10%4, with at most {} tasks, and {} in ranges with steps that overlap",
                        dandori_model::limits::ARRAY_TASKS,
                        values::MOST_SPELT_OUT
                    ))
                };
                self.array = Some(values::array(&text).ok_or_else(invalid)?);
            }

            Opt::Nodes => self.nodes = Some(it.read(values::node_range, "write N or LEAST-MOST")?),
            Opt::Tasks => self.tasks = it.count()?,
            Opt::TasksPerNode => self.tasks_per_node = it.count()?,
            Opt::TasksPerGpu => self.tasks_per_gpu = it.count()?,
            Opt::CpusPerTask => self.cpus_per_task = it.count()?,
            Opt::CpusPerGpu => self.cpus_per_gpu = it.count()?,
            Opt::MinCpus => self.least_cpus = it.count()?,
            Opt::Overcommit => self.overcommits = true,
            Opt::Exclusive if ["", "exclusive", "user", "mcs", "topo"].contains(&&*text) => {
                self.exclusive = true
            }
            Opt::Exclusive => return Err(it.invalid("give no value, or user, mcs or topo")),
            Opt::Mem => self.memory = Some(it.read(values::memory, MEMORY)?),
            Opt::MemPerCpu => self.memory_per_cpu = Some(it.read(values::memory, MEMORY)?),
            Opt::MemPerGpu => self.memory_per_gpu = Some(it.read(values::memory, MEMORY)?),
            Opt::Gpus => self.gpus = it.gpus()?,
            Opt::GpusPerNode => self.gpus_per_node = it.gpus()?,
            Opt::GpusPerTask => self.gpus_per_task = it.gpus()?,
            Opt::Gres => self.gpus_per_node = only_gpus(&it, &text)?,
            Opt::TresPerTask => self.set_per_task(&it)?,
            Opt::Distribution => match text.split([':', ',', '=']).next() {
                Some("block" | "*") if !text.contains([':', ',']) => {}
                Some("block" | "*" | "cyclic" | "plane") => {
                    self.skip(long, "ranks fill one node after another")
                }
                Some("arbitrary") => return Err(it.unsupported("ranks fill one node after another")),
                _ => return Err(it.invalid("write block")),
            },
            Opt::Time => self.time = it.read(values::time, "write minutes, HH:MM:SS or D-HH:MM:SS")?,
            Opt::Signal => {
                self.warning = Some(it.read(values::warning, "write [B:]SIGNAL[@SECONDS], like B:USR1@300")?);
            }

            Opt::Partition => {
                self.partitions = text.split(',').filter(|name| !name.is_empty()).map(Into::into).collect();
            }
            Opt::Account => self.account = it.word(),
            Opt::Qos => {
                self.qos = it.word();
                self.skip(long, "limits and priority come from the partition");
            }
            Opt::Reservation => self.reservation = it.word(),
            Opt::Clusters => {
                self.clusters = it.word();
                if !values::is_this_cluster(&text) {
                    self.skip("clusters", "all of dandori's nodes are one cluster, named dandori");
                }
            }
            Opt::Licenses => {
                self.licenses =
                    values::licenses(&text).ok_or_else(|| it.unsupported("write NAME[:SEATS],..."))?;
            }
            Opt::Constraint => self.constraint = it.word(),
            Opt::NodeList | Opt::NodeFile => self.node_list = hosts()?,
            Opt::Exclude => self.excluded = hosts()?,

            Opt::Dependency => self.dependency = it.word(),
            Opt::KillOnInvalidDep => match &*text.to_ascii_lowercase() {
                "yes" => {}
                "no" => self.skip(long, "a job whose dependency can never be met is ended"),
                _ => return Err(it.invalid("write yes or no")),
            },
            Opt::Begin => self.begin = it.word(),
            Opt::Hold => self.hold = true,
            Opt::Nice if value.is_none() => self.nice = 100,
            Opt::Nice => self.nice = it.read(|text| text.parse().ok(), "give a whole number")?,
            Opt::Priority => self.priority = Some(it.read(values::number, "give a whole number")?),
            Opt::Requeue => self.no_requeue = false,
            Opt::NoRequeue => self.no_requeue = true,
            Opt::MailType => self.set_mail_type(&it)?,
            Opt::MailUser => self.mail_to = it.word(),

            Opt::Chdir => self.folder = bytes.cloned(),
            Opt::Export => self.export = bytes.cloned(),
            Opt::ExportFile => self.export_file = bytes.cloned(),
            Opt::Input => self.input = stream(),
            Opt::Output => self.output = stream(),
            Opt::Error => self.error = stream(),
            Opt::OpenMode => match text.as_bytes().first() {
                Some(b'a' | b'A') => self.appends = true,
                Some(b't' | b'T') => self.appends = false,
                _ => return Err(it.invalid("write append or truncate")),
            },

            Opt::Quiet => self.is_quiet = true,
            Opt::Verbose => self.is_verbose = true,
            Opt::TestOnly => self.is_test = true,
            Opt::Always => {}
            Opt::Harmless(why) => self.skip(long, why),
            Opt::Impossible(why) => return Err(it.unsupported(why)),
        }
        Ok(())
    }

    fn set_per_task(&mut self, it: &Value) -> Result<(), Fault> {
        for part in it.text.split(',') {
            let part = part.replace('=', ":");
            match part.strip_prefix("cpu:") {
                Some(text) => self.cpus_per_task = Value { long: it.long, text }.count()?,
                None => self.gpus_per_task = only_gpus(it, &part)?,
            }
        }
        Ok(())
    }

    fn set_mail_type(&mut self, it: &Value) -> Result<(), Fault> {
        let mut on = NotifyOn::Never;
        for kind in it.text.to_ascii_uppercase().split(',') {
            match kind {
                "END" | "ALL" => on = NotifyOn::End,
                "FAIL" | "TIME_LIMIT" | "INVALID_DEPEND" => on = on.min(NotifyOn::Failure),
                "NONE" | "BEGIN" | "REQUEUE" | "STAGE_OUT" | "ARRAY_TASKS" => {}
                "TIME_LIMIT_50" | "TIME_LIMIT_80" | "TIME_LIMIT_90" => {}
                _ => return Err(it.invalid("write END, FAIL, ALL or NONE")),
            }
            if !["END", "FAIL", "TIME_LIMIT", "INVALID_DEPEND", "NONE"].contains(&kind) {
                self.skip("mail-type, beyond END and FAIL,", "only the end of a whole job is told");
            }
        }
        self.mail_on = Some(on);
        Ok(())
    }
}

fn only_gpus(it: &Value, text: &str) -> Result<Option<GpuCount>, Fault> {
    let mut gres = Gres::read(text).ok_or_else(|| it.unsupported("write gpu:N or gpu:MODEL:N"))?;
    gres.gpus.retain(|gpus| gpus.count > 0);
    match (gres.others.first(), gres.gpus.len()) {
        (Some(other), _) => Err(it.unsupported(&format!(
            "the only generic resource is gpu; for {other:.40?}, use --licenses or --constraint"
        ))),
        (None, 2..) => Err(it.unsupported("a job's GPUs are of one model")),
        (None, _) => Ok(gres.gpus.pop()),
    }
}
