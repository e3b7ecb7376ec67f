//! The calls about queues, projects, licences, reservations, power and changes to nodes.

use dandori_model::policy::{Kind, LicenseStatus, ProjectStatus, QueueStatus, Reservation, ShareStatus};
use dandori_model::power::{PoolStatus, PowerStatus, StopRequest};
use dandori_model::trade::{TradeQuery, Trades};
use dandori_model::{Invalid, Node, NodeChange, check_word};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Client, Error, Result};

impl Client {
    pub fn queues(&self) -> Result<Vec<QueueStatus>> {
        self.get_json("queues", &())
    }

    pub fn projects(&self) -> Result<Vec<ProjectStatus>> {
        self.get_json("projects", &())
    }

    pub fn licenses(&self) -> Result<Vec<LicenseStatus>> {
        self.get_json("licenses", &())
    }

    pub fn reservations(&self) -> Result<Vec<Reservation>> {
        self.get_json("reservations", &())
    }

    pub fn pools(&self) -> Result<Vec<PoolStatus>> {
        self.get_json("pools", &())
    }

    pub fn power(&self) -> Result<PowerStatus> {
        self.get_json("power", &())
    }

    pub fn stop_cluster(&self, request: &StopRequest) -> Result<PowerStatus> {
        self.post_json("power", request)
    }

    pub fn start_cluster(&self) -> Result<PowerStatus> {
        self.delete_json("power", &())
    }

    pub fn trades(&self, query: &TradeQuery) -> Result<Trades> {
        self.get_json("trades", query)
    }

    pub fn shares(&self) -> Result<Vec<ShareStatus>> {
        self.get_json("shares", &())
    }

    /// Changes only the fields that are given, and returns the whole definition.
    pub fn define<T: DeserializeOwned>(&self, kind: Kind, name: &str, fields: &impl Serialize) -> Result<T> {
        self.post_json(&path(kind, name)?, fields)
    }

    pub fn undefine(&self, kind: Kind, name: &str) -> Result<()> {
        self.delete_json(&path(kind, name)?, &())
    }

    pub fn change_node(&self, name: &str, change: &NodeChange) -> Result<()> {
        Node::check_name(name).map_err(unusable)?;
        self.post_json(&format!("nodes/{name}"), change)
    }
}

/// A name that passes the check means nothing else in a URL.
fn path(kind: Kind, name: &str) -> Result<String> {
    check_word(name).map(|()| format!("{kind}s/{name}")).map_err(unusable)
}

fn unusable(invalid: Invalid) -> Error {
    Error::Unusable(invalid.0)
}
