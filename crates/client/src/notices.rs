//! The calls about who is told when a job ends.

use dandori_model::notices::{Notify, NotifyStatus, NotifyTest, Tested};

use crate::{Client, Result};

impl Client {
    pub fn notify_status(&self) -> Result<NotifyStatus> {
        self.get_json("notify", &())
    }

    pub fn set_notify(&self, choice: &Notify) -> Result<NotifyStatus> {
        self.put_json("notify", choice)
    }

    pub fn test_notify(&self, test: &NotifyTest) -> Result<Vec<Tested>> {
        self.post_json("notify/test", test)
    }
}
