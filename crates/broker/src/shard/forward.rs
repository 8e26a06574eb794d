//! Empties a shard's outbox, on its leader: routes the moves, and carries each lane's parcels to their target.

use std::ops::Bound;
use std::time::{Duration, Instant};

use actix::{ActorFutureExt, AsyncContext, Context, WrapFuture};
use leveret_model::ids::RunId;
use leveret_model::shard::{Command, LaneId, Outcome};
use rustc_hash::FxHashMap;

use super::ShardActor;

const BATCH_BYTES: usize = 2 << 20;
/// The parcels that one shard has on their way at once.
const IN_FLIGHT_BYTES: usize = 8 << 20;
/// A full target is tried again after these, with no more parcels than it has shown that it takes.
const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Forwarder {
    is_routing: bool,
    flows: FxHashMap<LaneId, Flow>,
    in_flight_bytes: usize,
    /// Lanes take turns, starting after this one.
    last_lane: Option<LaneId>,
}

#[derive(Default)]
struct Flow {
    /// A batch is on its way, or the target is full and this is waiting to try again.
    is_busy: bool,
    /// The target has the parcels below this number, though the outbox may not have let go of them yet.
    next: u64,
    /// Set while the target is full.
    probe: Option<Probe>,
}

#[derive(Clone, Copy)]
struct Probe {
    parcels: usize,
    full_since: Instant,
}

impl Forwarder {
    /// The word that a target has its parcels may be lost with the run that carried it. Sending them again repeats it.
    pub fn forget_progress(&mut self) {
        self.flows.values_mut().for_each(|flow| flow.next = 0);
    }
}

/// Takes items up to a batch's weight, and at least one. Returns their weight too.
fn batch<T>(items: impl Iterator<Item = T>, weight: impl Fn(&T) -> usize) -> (Vec<T>, usize) {
    let (mut taken, mut total) = (Vec::new(), 0);
    for item in items {
        total += weight(&item);
        taken.push(item);
        if total >= BATCH_BYTES {
            break;
        }
    }
    (taken, total)
}

impl ShardActor {
    pub(super) fn forward(&mut self, run: RunId, context: &mut Context<Self>) {
        self.route_moves(run, context);
        self.forwarder.flows.retain(|lane, flow| flow.is_busy || self.shard.has_lane(*lane));

        let turn = self.forwarder.last_lane.map_or(Bound::Unbounded, Bound::Excluded);
        let later = self.shard.lanes((turn, Bound::Unbounded));
        let earlier = self.forwarder.last_lane.into_iter().flat_map(|last| self.shard.lanes(..=last));
        let is_idle = |lane: &LaneId| self.forwarder.flows.get(lane).is_none_or(|flow| !flow.is_busy);
        for lane in later.chain(earlier).filter(is_idle).collect::<Vec<_>>() {
            if self.forwarder.in_flight_bytes >= IN_FLIGHT_BYTES {
                return;
            }
            self.send_parcels(run, lane, context);
        }
    }

    fn route_moves(&mut self, run: RunId, context: &mut Context<Self>) {
        if self.forwarder.is_routing || !self.shard.has_unrouted() {
            return;
        }
        self.forwarder.is_routing = true;
        let (moves, _) = batch(self.shard.unrouted(), |(_, item)| item.message.weight());
        let (node, shard, first) = (self.node.clone(), self.id, moves[0].0);
        let routed = async move {
            let moves: Vec<_> = moves.into_iter().map(|(_, item)| item).collect();
            let destinations = node.route_moves(run, &moves).await?;
            node.shard(shard).ask(run, Command::Route { first, destinations }).await
        };
        context.spawn(routed.into_actor(self).map(|result, actor, context| {
            actor.forwarder.is_routing = false;
            if result.is_ok() {
                actor.lead(context);
            }
        }));
    }

    fn send_parcels(&mut self, run: RunId, lane: LaneId, context: &mut Context<Self>) {
        let flow = self.forwarder.flows.entry(lane).or_default();
        let most = flow.probe.map_or(usize::MAX, |probe| probe.parcels);
        let (parcels, bytes) =
            batch(self.shard.parcels(lane, flow.next).take(most), |(_, parcel)| parcel.weight());
        if parcels.is_empty() {
            return;
        }
        flow.is_busy = true;
        self.forwarder.in_flight_bytes += bytes;
        self.forwarder.last_lane = Some(lane);

        let numbers: Vec<_> = parcels.iter().map(|(number, _)| *number).collect();
        let answer = self
            .node
            .shard(lane.shard)
            .ask(run, Command::Accept { source: self.id, queue: lane.queue, parcels });
        context.spawn(answer.into_actor(self).map(move |answer, actor, context| {
            actor.forwarder.in_flight_bytes -= bytes;
            match answer {
                _ if actor.replica.run() != Some(run) => drop(actor.forwarder.flows.remove(&lane)),
                Ok(Some(Outcome::Accepted { next })) => {
                    actor.note_accepted(run, lane, &numbers, next, context)
                }
                Ok(Some(Outcome::Gone { next })) => actor.park_stranded(run, lane, next, context),
                _ => drop(actor.forwarder.flows.remove(&lane)),
            }
        }));
    }

    fn park_stranded(&mut self, run: RunId, lane: LaneId, next: u64, context: &mut Context<Self>) {
        let parked = self.own_handle().ask(run, Command::Stranded { lane, next });
        context.spawn(parked.into_actor(self).map(move |_, actor, context| {
            actor.forwarder.flows.remove(&lane);
            actor.lead(context);
        }));
    }

    fn note_accepted(
        &mut self,
        run: RunId,
        lane: LaneId,
        sent: &[u64],
        next: u64,
        context: &mut Context<Self>,
    ) {
        let taken = sent.partition_point(|number| *number < next);
        let full = taken < sent.len();
        let flow = self.forwarder.flows.entry(lane).or_default();
        let was = flow.probe.take();
        flow.next = flow.next.max(next);
        flow.is_busy = taken == 0;
        if full || was.is_some_and(|probe| probe.parcels == taken) {
            let full_since = was.filter(|_| taken == 0).map_or_else(Instant::now, |probe| probe.full_since);
            flow.probe = Some(Probe { parcels: 2 * taken + 1, full_since });
            if taken == 0 {
                context.run_later(
                    full_since.elapsed().clamp(FIRST_RETRY, LONGEST_RETRY),
                    move |actor, context| {
                        actor.forwarder.flows.entry(lane).or_default().is_busy = false;
                        actor.lead(context);
                    },
                );
            }
        }
        if taken > 0 || !self.shard.is_lane_full(lane) {
            self.own_handle().tell(run, Command::Delivered { lane, next, full });
        }
        self.lead(context);
    }
}
