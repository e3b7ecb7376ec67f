//! Who used the cluster, for how long, and at what cost.

mod csv;
mod period;
mod rates;

pub use period::{Grain, HOUR, Period};
pub use rates::{NodeRates, Price, Rates};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::job::words;
use crate::{Moment, Span};

/// Stands for the project of jobs that name none. No project can have this name.
pub const NO_PROJECT: &str = "(none)";
/// Among nodes, the line with the cost of all seats, which belong to none. No node can have this name.
pub const SEATS_LINE: &str = "(licences)";
/// How many lines a chart shows by themselves.
pub const CHARTED: usize = 7;

words! {
    Grouping {
        User = "user",
        Project = "project",
        Node = "node",
        App = "app",
        License = "license",
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// By default, by user.
    pub by: Option<Grouping>,
    /// A date or a moment. By default, 30 days before the end.
    pub from: Option<String>,
    /// A date, which is included, or a moment. By default, now.
    pub to: Option<String>,
    /// In place of `from`: a span such as `7d`, or `all`.
    pub last: Option<String>,
    /// For dates and the chart, such as `Asia/Tokyo`. By default, the server's.
    pub zone: Option<String>,
    /// Only this user's jobs. Whoever is no admin gets only their own in any case.
    pub user: Option<String>,
    /// Only so many lines, the largest.
    pub limit: Option<u32>,
    /// Adds the chart.
    pub chart: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageReport {
    pub by: Grouping,
    /// The period, in whole hours.
    pub from: Moment,
    pub to: Moment,
    /// Whose usage the lines and the total are. Null is everyone's.
    pub user: Option<String>,
    pub currency: Option<String>,
    /// False while the server is adding up a long backlog, which the figures then lack.
    pub is_complete: bool,
    /// The largest first.
    pub lines: Vec<UsageLine>,
    /// How many more there are, past the limit.
    pub more: u64,
    pub total: UsageLine,
    /// Of everyone.
    pub cluster: UsageLine,
    pub chart: Option<UsageChart>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageAnswer {
    #[serde(flatten)]
    pub report: UsageReport,
    /// For admins: a sentence on the rates that name no known node or licence, if there are any.
    pub rates_warning: Option<String>,
}

/// What one user, project, node, application or licence came to in a period.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageLine {
    pub name: String,
    /// Those that were between their first start and their last end at some time in the period.
    pub jobs: u64,
    /// Those that first started in the period.
    pub tasks: u64,
    /// The attempts that ran in the period, those that still do too.
    pub runs: u64,
    /// The attempts that failed in the period, or were evicted or lost.
    pub failures: u64,
    /// Measured. That of a run is known when it has ended.
    pub cpu_seconds: f64,
    /// Set aside, whether used or not.
    pub core_seconds: f64,
    pub gpu_seconds: f64,
    /// GiB that were set aside, times seconds.
    pub memory_gib_seconds: f64,
    /// From 0 to 1: `core_seconds` over what the cluster had, or the node. For a licence, of its seats.
    pub utilization: Option<f64>,
    /// Of the runs that started in the period, from when each could have.
    pub mean_wait: Option<Span>,
    pub longest_wait: Option<Span>,
    /// CPU time over the cores that were set aside.
    pub cpu_efficiency: Option<f64>,
    /// Peak memory over what was set aside.
    pub memory_efficiency: Option<f64>,
    /// Run time over the time limit, of the runs that had one.
    pub time_efficiency: Option<f64>,
    /// Null if the site has no rates. For a licence, only that of its seats.
    pub cost: Option<f64>,
    /// Only for a licence.
    #[serde(flatten)]
    #[schema(value_type = SeatUsage)]
    pub seats: Option<SeatUsage>,
    /// Only for a node and for the cluster, in the usage of everyone.
    #[serde(flatten)]
    pub energy: Energy,
}

/// Each is null where there is nothing to go by.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Energy {
    /// Of the nodes whose watts are stated or measured.
    pub kwh: Option<f64>,
    /// What they would have drawn beyond that, had they stood idle and not slept.
    pub kwh_saved: Option<f64>,
    /// Those two at the site's rate.
    pub energy_cost: Option<f64>,
    pub energy_cost_saved: Option<f64>,
    /// Of instances, at their pools' prices.
    pub cloud_cost: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SeatUsage {
    /// Held by jobs.
    #[schema(required = false)]
    pub seat_seconds: f64,
    /// At the end of the period.
    #[schema(required = false)]
    pub seats: u64,
    /// The most that were taken at once, by anyone, outside the queue too.
    #[schema(required = false)]
    pub peak_seats: u64,
    /// For how long all were taken.
    #[schema(required = false)]
    pub seconds_at_limit: f64,
    /// Summed over tasks: the time for which a node had room for one, and only a seat was lacking.
    #[schema(required = false)]
    pub seat_wait_seconds: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageChart {
    pub grain: Grain,
    /// Where each column begins. It ends where the next does.
    pub starts: Vec<Moment>,
    /// For the largest few lines.
    pub series: Vec<UsageSeries>,
    /// The core-seconds of all other lines. Empty if there are none, and for licences.
    pub others: Vec<f64>,
}

/// Each list has a value for each column.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageSeries {
    pub name: String,
    /// Core-seconds, or for a licence seat-seconds.
    pub seconds: Vec<f64>,
    /// Empty but for a licence.
    pub peak_seats: Vec<u64>,
    pub seats: Vec<u64>,
}

impl UsageReport {
    /// For a whole report by node. Cuts it to `limit` nodes, and adds the line that makes the costs add up.
    pub fn add_seats_line(&mut self, limit: usize) {
        let of_nodes: f64 = self.lines.iter().filter_map(|line| line.cost).sum();
        // Less is what rounding leaves.
        let cost = self.total.cost.map(|total| total - of_nodes).filter(|&cost| cost >= 1e-6);
        self.more = self.lines.len().saturating_sub(limit) as u64;
        self.lines.truncate(limit);
        self.lines.extend(cost.map(|_| UsageLine { name: SEATS_LINE.into(), cost, ..UsageLine::default() }));
    }
}

impl UsageLine {
    /// What lines are ranked and charted by.
    pub fn seconds(&self) -> f64 {
        self.seats.map_or(self.core_seconds, |seats| seats.seat_seconds)
    }
}
