//! Nodes that are kept for some users for a time.

use dandori_model::policy::{Kind, Reservation};
use dandori_model::{Invalid, Moment, NodeId};
use dandori_schedule::{Booking, BookingId};
use dandori_store::Eviction;

use super::Engine;

pub(super) struct Booked {
    pub id: BookingId,
    pub reservation: Reservation,
    has_begun: bool,
}

impl Booked {
    fn next_change(&self) -> Moment {
        if self.has_begun { self.reservation.end } else { self.reservation.start }
    }
}

impl Engine {
    pub(super) fn check_reservation(&self, now: Moment, new: &Reservation) -> Result<(), Invalid> {
        if new.end <= now {
            return Err(Invalid("that time is already over; give an end that is still to come".into()));
        }
        if super::clusters::cluster_of(&new.name).is_some() {
            return Err(Invalid("such names are those of virtual clusters; choose another".into()));
        }
        self.check_node_names(&new.nodes)?;
        let others = self.policy.reservations.values().map(|booked| &booked.reservation);
        for other in others.filter(|it| it.name != new.name && it.start < new.end && new.start < it.end) {
            if let Some(node) = other.nodes.intersection(&new.nodes).next() {
                return Err(Invalid(format!(
                    "node {node} is in the reservation {} at that time; choose other nodes or another time",
                    other.name
                )));
            }
        }
        Ok(())
    }

    pub(super) fn book(&mut self, reservation: Reservation) {
        let id =
            self.policy.reservations.get(&reservation.name).map(|booked| booked.id).unwrap_or_else(|| {
                self.policy.last_booking += 1;
                BookingId(self.policy.last_booking)
            });
        let (nodes, start, end) =
            (self.reserved_nodes(&reservation).collect(), reservation.start, reservation.end);
        self.scheduler.set_booking(id, Some(Booking { nodes, start, end }));
        self.policy
            .reservations
            .insert(reservation.name.clone(), Booked { id, reservation, has_begun: false });
    }

    pub(super) fn unbook(&mut self, name: &str) {
        if let Some(booked) = self.policy.reservations.remove(name) {
            self.scheduler.set_booking(booked.id, None);
        }
    }

    fn reserved_nodes<'a>(&'a self, reservation: &'a Reservation) -> impl Iterator<Item = NodeId> + 'a {
        self.nodes
            .values()
            .map(|node| &node.record)
            .filter(|it| reservation.nodes.contains(&it.name))
            .map(|it| it.id)
    }

    /// For a node that is in a reservation now.
    pub(super) fn reservation_note(&self, node: &str) -> Option<String> {
        let booked = self
            .policy
            .reservations
            .values()
            .find(|it| it.has_begun && it.reservation.nodes.contains(node))?;
        Some(format!("It is kept for the reservation {}.", booked.reservation.name))
    }

    pub(super) fn next_reservation_change(&self) -> Option<Moment> {
        self.policy.reservations.values().map(Booked::next_change).min()
    }

    /// Begins and ends those whose time has come.
    pub(super) fn keep_reservations(&mut self, now: Moment) {
        let due = self.policy.reservations.values_mut().filter(|booked| booked.next_change() <= now);
        let begin = |booked: &mut Booked| {
            booked.has_begun = true;
            booked.reservation.clone()
        };
        for reservation in due.map(begin).collect::<Vec<_>>() {
            self.order_changed = true;
            if reservation.end <= now {
                self.unbook(&reservation.name);
                self.changes.definitions.insert((Kind::Reservation, reservation.name), None);
                self.apply_policy(now);
            } else if reservation.evicts {
                let runs: Vec<_> =
                    self.reserved_nodes(&reservation).flat_map(|node| self.runs_on(node)).collect();
                for run in runs {
                    let owner = self.run(run).and_then(|(job, ..)| job.placement.reservation.as_ref());
                    if owner != Some(&reservation.name) {
                        self.evict(now, run, Eviction::Reservation);
                    }
                }
            }
        }
    }
}
