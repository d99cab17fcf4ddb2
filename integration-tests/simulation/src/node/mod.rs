//! A compute node: a MOM around the real job table, and supervisors that outlive it.

mod supervisor;

use std::{collections::BTreeMap, time::Duration};

use qorum_common::job_id::Run;
use qorum_mom::table::{self, Action, News, Table};
use qorum_proto::{NodeFacts, Orders, Stamp};
use qorum_server::head::{LinkId, Standing};

pub use supervisor::Step;
use supervisor::Supervisor;

use crate::{
    Bug,
    agenda::{Event, Millis},
    network::{Host, Packet, StreamId},
    outcome::Verdict,
    world::World,
};

pub const MOST_NODES: usize = 4;

pub enum Timer {
    Seek,
    Table(Box<table::Event>),
}

pub struct Node {
    index: usize,
    ncpus: u32,
    boots: u64,
    booted: Millis,
    lives: u64,
    mom: Option<Mom>,
    saved_stamp: Option<Stamp>,
    /// The highest term of any orders that the job table has accepted.
    highest_term: u64,
    supervisors: BTreeMap<Run, Supervisor>,
}

struct Mom {
    table: Table,
    /// The way up to the leader.
    link: Option<StreamId>,
    next_tick: Option<Millis>,
}

impl Node {
    pub fn new(index: usize, ncpus: u32) -> Self {
        let (boots, booted, lives, highest_term, supervisors) = Default::default();
        Self { index, ncpus, boots, booted, lives, mom: None, saved_stamp: None, highest_term, supervisors }
    }

    pub fn host(&self) -> Host {
        Host::Node(self.index)
    }

    /// Linked to a leader, and holding no run.
    pub fn is_idle(&self) -> bool {
        self.mom.as_ref().is_some_and(|mom| mom.table.is_linked() && mom.table.runs().next().is_none())
    }

    fn after(&self, world: &mut World, delay: Millis, timer: Timer) {
        world.agenda.after(delay, Event::Mom { node: self.index, life: self.lives, timer });
    }

    fn tell_mom(&self, world: &mut World, run: Run, news: Option<News>) {
        if let Some(news) = news.filter(|_| self.mom.is_some()) {
            self.after(world, 0, Timer::Table(Box::new(table::Event::News(run, news))));
        }
    }

    pub fn start_mom(&mut self, world: &mut World) {
        if self.mom.is_some() {
            return;
        }
        note!(world, "{} starts its MOM", self.host());
        let facts = NodeFacts { ncpus: self.ncpus, mem_bytes: 8 << 30, ..NodeFacts::default() };
        let recovered = self.supervisors.iter().map(|(run, supervisor)| (*run, supervisor.end()));
        let table = Table::new(format!("boot{}", self.boots), facts, self.saved_stamp, recovered);
        self.mom = Some(Mom { table, link: None, next_tick: None });
        for (run, supervisor) in &self.supervisors {
            self.tell_mom(world, *run, supervisor.latest_news.clone());
        }
        self.after(world, 0, Timer::Seek);
    }

    pub fn kill_mom(&mut self, world: &mut World, down_for: Millis) {
        self.hang_up(world);
        self.mom = None;
        self.lives += 1;
        world.agenda.after(down_for, Event::Start(self.host()));
    }

    pub fn reboot(&mut self, world: &mut World, down_for: Millis) {
        self.kill_mom(world, down_for);
        world.network.empty_streams(|stream| stream.from == self.host());
        (self.boots, self.booted) = (self.boots + 1, world.now());
        self.supervisors.values_mut().for_each(|supervisor| supervisor.lose_power(world));
        // Records are not synced.
        self.supervisors.retain(|_, _| world.chance(70));
    }

    /// Each end finds out in its own time.
    pub fn break_link(&mut self, world: &mut World) {
        let Some(StreamId { link, from, to }) = self.mom.as_ref().and_then(|mom| mom.link) else { return };
        world.network.break_link(link);
        for (from, to) in [(from, to), (to, from)] {
            let delay = world.any_time(10_000);
            world.agenda.after(delay, Event::Arrival { from, to, packet: Box::new(Packet::Closed(link)) });
        }
    }

    fn hang_up(&mut self, world: &mut World) {
        if let Some(up) = self.mom.as_mut().and_then(|mom| mom.link.take()) {
            world.stream(up, Packet::Closed(up.link));
            let pause = world.any_time(100);
            self.after(world, pause, Timer::Seek);
        }
    }

    pub fn wake(&mut self, world: &mut World, life: u64, timer: Timer) -> Verdict {
        let from = self.host();
        let Some(mom) = self.mom.as_mut().filter(|_| life == self.lives) else { return Ok(()) };
        match timer {
            Timer::Table(event) => self.handle(world, *event),
            Timer::Seek => match world.find_leader(from) {
                Some(server) => {
                    mom.link =
                        Some(StreamId { link: world.network.new_link(), from, to: Host::Server(server) });
                    self.handle(world, table::Event::LinkUp)
                }
                None => {
                    self.after(world, 100, Timer::Seek);
                    Ok(())
                }
            },
        }
    }

    pub fn receive(&mut self, world: &mut World, from: Host, packet: Packet) -> Verdict {
        let Some(up) = self.mom.as_ref().and_then(|mom| mom.link) else { return Ok(()) };
        let is_latest = |link: LinkId| link == up.link;
        match packet {
            Packet::Orders(link, orders) if is_latest(link) => return self.take_orders(world, orders),
            Packet::Closed(link) if is_latest(link) => {}
            Packet::Announcement if from != up.to => {}
            _ => return Ok(()),
        }
        self.lose_link(world)
    }

    fn lose_link(&mut self, world: &mut World) -> Verdict {
        self.hang_up(world);
        self.handle(world, table::Event::LinkDown)
    }

    fn take_orders(&mut self, world: &mut World, mut orders: Orders) -> Verdict {
        let (me, highest) = (self.host(), self.highest_term);
        let stamp = orders.stamp.as_mut().expect("a head stamps its orders");
        let term = stamp.term;
        if term < highest {
            world.counts.count("orders from a deposed leader");
        }
        if world.has_bug(Bug::IgnoreTerm) {
            stamp.term = term.max(highest);
        }
        self.highest_term = term.max(highest);
        self.handle(world, table::Event::Orders(orders))?;
        let has_obeyed = self.mom.as_ref().is_some_and(|mom| mom.table.is_linked());
        require!(term >= highest || !has_obeyed, NoLowerTerm, "{me} obeys term {term} after {highest}");
        // While a deposed leader has yet to find out, the next link may lead to it.
        let is_deposed = |standing: &Standing| standing.leading && standing.term < term;
        if !world.is_calm() && world.announced.values().any(is_deposed) && world.chance(50) {
            self.lose_link(world)?;
        }
        Ok(())
    }

    fn handle(&mut self, world: &mut World, event: table::Event) -> Verdict {
        let now = Duration::from_millis(world.now() - self.booted);
        let actions = self.mom.as_mut().map(|mom| mom.table.handle(now, event));
        actions.into_iter().flatten().try_for_each(|action| self.act(world, action))?;

        let Some(mom) = &mut self.mom else { return Ok(()) };
        if let Some((up, reports)) = mom.link.zip(mom.table.take_reports(now)) {
            world.stream(up, Packet::Reports(up.link, reports));
        }
        mom.next_tick.take_if(|due| *due <= world.now());
        let wanted = mom.table.next_tick().map(|time| self.booted + time.as_millis() as u64);
        if let Some(due) = wanted.filter(|wanted| mom.next_tick.is_none_or(|due| *wanted < due)) {
            mom.next_tick = Some(due);
            self.after(world, due.saturating_sub(world.now()), Timer::Table(Box::new(table::Event::Tick)));
        }
        Ok(())
    }

    fn act(&mut self, world: &mut World, action: Action) -> Verdict {
        match action {
            Action::SaveStamp(stamp) => self.saved_stamp = Some(stamp),
            Action::DropLink => self.hang_up(world),
            Action::Start(run, plan) => {
                let supervisor = Supervisor::launch(world, self.index, run, &plan)?;
                self.supervisors.insert(run, supervisor);
            }
            Action::Instruct(run, instruction) => self.supervisor(run).obey(world, instruction)?,
            Action::Abandon(run) => self.supervisor(run).abandon(world),
            // An idle supervisor's record still names its last run, and the next MOM finds that.
            Action::Release(_) if world.chance(10) => {}
            Action::Release(run) => drop(self.supervisors.remove(&run)),
        }
        Ok(())
    }

    fn supervisor(&mut self, run: Run) -> &mut Supervisor {
        self.supervisors.get_mut(&run).expect("the table instructs only the runs that it started")
    }

    pub fn step(&mut self, world: &mut World, run: Run, step: Step) -> Verdict {
        if let Some(supervisor) = self.supervisors.get_mut(&run) {
            let news = supervisor.step(world, step)?;
            self.tell_mom(world, run, news);
        }
        Ok(())
    }
}
