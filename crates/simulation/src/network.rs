//! Requests and answers on their way. Any may be lost, repeated or overtaken.

use std::collections::BTreeMap;

use dandori_model::wire::{Exchange, Reply};
use dandori_model::{NodeId, Span};

use crate::tally;
use crate::world::{NODE_TIMEOUT, Scene};

/// An answer reaches only the request that it is for, as on a connection. A repeated request has nobody waiting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call(u64);

#[derive(Debug, Clone)]
pub enum Request {
    Exchange(Box<Exchange>),
    Bell,
    /// The connection of a bell has closed.
    HangUp,
}

#[derive(Debug)]
pub enum Answer {
    Reply(Reply),
    /// The server takes the agent for a copy of another.
    Superseded,
    Bell {
        ring: bool,
    },
    Failed,
}

#[derive(Debug)]
pub enum Message {
    Up(Request),
    Down(Answer),
}

#[derive(Debug)]
pub struct Packet {
    pub node: NodeId,
    pub call: Call,
    pub message: Message,
}

#[derive(Default)]
pub struct Network {
    /// By when they arrive, and then in the order of sending.
    packets: BTreeMap<(Span, u64), Packet>,
    numbers: u64,
    cut_until: BTreeMap<NodeId, Span>,
}

impl Scene {
    pub fn ask(&mut self, node: NodeId, request: Request) -> Call {
        if self.strikes(self.weather.repeat) {
            self.tally.count(tally::REPEATED);
            // The copy of a request is not sent before the server has had its chance with the first.
            let (call, lateness) = (self.new_call(), self.lateness());
            self.post(lateness, Packet { node, call, message: Message::Up(request.clone()) });
        }
        let call = self.new_call();
        self.send(Packet { node, call, message: Message::Up(request) });
        call
    }

    pub fn answer(&mut self, node: NodeId, call: Call, answer: Answer) {
        self.send(Packet { node, call, message: Message::Down(answer) });
    }

    fn send(&mut self, packet: Packet) {
        if self.strikes(self.weather.loss) {
            return self.tally.count(tally::LOST);
        }
        let is_late = self.strikes(self.weather.delay);
        let delay = if is_late { self.lateness() } else { self.up_to(Span::millis(20)) };
        if is_late {
            self.tally.count(tally::LATE);
        }
        self.post(delay, packet);
    }

    /// Longer than its sender waits.
    fn lateness(&mut self) -> Span {
        crate::machine::PATIENCE.times(1.2) + self.up_to(NODE_TIMEOUT)
    }

    fn new_call(&mut self) -> Call {
        self.network.numbers += 1;
        Call(self.network.numbers)
    }

    fn post(&mut self, delay: Span, packet: Packet) {
        self.network.numbers += 1;
        self.network.packets.insert((self.elapsed + delay, self.network.numbers), packet);
    }

    /// Often for longer than the node timeout.
    pub fn cut_off(&mut self, node: NodeId) {
        let until = self.elapsed + self.up_to(NODE_TIMEOUT.times(2.5));
        self.network.cut_until.insert(node, until);
        self.tally.count(tally::PARTITIONS);
    }

    pub fn next_arrival(&mut self) -> Option<Packet> {
        loop {
            let packet = self.network.packets.first_entry().filter(|it| it.key().0 <= self.elapsed)?.remove();
            if self.network.cut_until.get(&packet.node).is_none_or(|&until| until <= self.elapsed) {
                return Some(packet);
            }
        }
    }
}
