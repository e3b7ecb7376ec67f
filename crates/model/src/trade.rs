//! Trades of places in the queue, after Ishiyama, Sugaya and Aso (2008).

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::job::words;
use crate::{JobId, Moment, Span};

pub const USUAL_DEBT_LIMIT: Span = Span::seconds(7 * 86_400);
pub const USUAL_SLACK: Span = Span::seconds(3 * 86_400);

/// Whether a job takes part in trades.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Haste {
    #[default]
    Ordinary,
    Urgent {
        /// The most that is paid for this job, in all its trades.
        #[serde(default)]
        max_price: Option<Span>,
    },
    Flexible {
        /// How much later it may start than was planned before its first trade. By default three days.
        #[serde(default)]
        slack: Option<Span>,
    },
}

impl Haste {
    pub fn is_ordinary(&self) -> bool {
        *self == Self::Ordinary
    }
}

impl fmt::Display for Haste {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ordinary => write!(f, "ordinary"),
            Self::Urgent { max_price: None } => write!(f, "urgent"),
            Self::Urgent { max_price: Some(most) } => write!(f, "urgent, for up to {most}"),
            Self::Flexible { slack } => write!(f, "flexible, by up to {}", slack.unwrap_or(USUAL_SLACK)),
        }
    }
}

words! {
    TradeState {
        Open = "open",
        Settled = "settled",
        Undone = "undone",
    }
}

/// It is open until the flexible job has ended, and undone if either was cancelled before it started.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trade {
    pub id: u64,
    pub at: Moment,
    pub urgent: Party,
    pub flexible: Party,
    /// What the urgent job's user owes the other's. At first it is the waiting that their job is spared.
    pub price: Span,
    pub state: TradeState,
    /// How long the flexible job was expected to run.
    pub expected_run: Span,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Party {
    pub job: JobId,
    pub user: String,
    /// Its planned start without the trade, and with it.
    pub before: Moment,
    pub after: Moment,
}

impl Trade {
    pub fn is_own(&self) -> bool {
        self.urgent.user == self.flexible.user
    }
}

/// One user's, in whole seconds. It is a stored format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// With open trades.
    pub balance: i64,
    /// What the user may not draw on: the prices of open trades of their flexible jobs, and of trades with themselves
    /// in which that job turned out to have only kept a place.
    pub withheld: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trades {
    /// In seconds. They sum to zero.
    pub balances: BTreeMap<String, i64>,
    /// The latest first.
    pub trades: Vec<Trade>,
    /// For `before`, if there may be more.
    pub next: Option<u64>,
    pub debt_limit: Span,
    /// What the caller may still pay.
    pub spendable: Span,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TradeQuery {
    /// Only trades with a lower id.
    pub before: Option<u64>,
    pub limit: Option<u32>,
}
