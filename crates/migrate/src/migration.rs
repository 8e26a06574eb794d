//! Rounds over the source's queues, deciding for each whether it moves.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result, ensure};
use leveret_model::routing::DELAYED_TYPE;
use tokio::time::timeout;

use crate::{
    Args, Interrupt,
    endpoint::Endpoint,
    left::{Left, pattern_for},
    link::{Link, count},
    pass::{Job, Pass},
    queue::Queue,
    report::{Moved, Report},
};

/// Without `--follow`, what still arrives after this many rounds is left.
const ROUNDS: usize = 3;
const FOLLOW_PAUSE: Duration = Duration::from_millis(500);

pub struct Migration {
    args: Args,
    from: Endpoint,
    to: Endpoint,
    impersonates: bool,
    interrupt: Interrupt,
    /// By the source's vhost.
    links: HashMap<String, Link>,
    report: Report,
}

impl Migration {
    pub async fn prepare(args: Args, interrupt: Interrupt) -> Result<Self> {
        let from = Endpoint::parse(&args.from, args.from_api.as_deref()).context("--from")?;
        let to = Endpoint::parse(&args.to, args.to_api.as_deref()).context("--to")?;
        ensure!(
            from.vhost.is_some() || to.vhost.is_none(),
            "--to names a vhost, so --from must name one too"
        );
        let sees_all =
            from.api.user_has_tag("administrator").await.context("the source's API (--from-api)")?;
        ensure!(
            sees_all || from.vhost.is_some(),
            "only an administrator sees every vhost: use one, or name a vhost in --from"
        );
        let impersonates =
            to.api.user_has_tag("impersonator").await.context("the target's API (--to-api)")?;
        let report = Report::new(args.dry_run);
        Ok(Self { args, from, to, impersonates, interrupt, links: HashMap::new(), report })
    }

    pub async fn run(mut self) -> Result<()> {
        self.mention_delayed_exchanges().await?;
        for round in 0.. {
            let (before, interrupted) = (self.report.moved, *self.interrupt.borrow());
            self.round(!self.args.follow && round == ROUNDS).await?;
            // Only a round that moves nothing shows that nothing came in behind an earlier one.
            let is_settled = self.report.moved == before;
            if interrupted || self.args.dry_run || (is_settled && !self.args.follow) {
                break;
            }
            if self.args.follow {
                self.report.show_delayed();
                let _ = timeout(FOLLOW_PAUSE, self.interrupt.wait_for(|interrupted| *interrupted)).await;
            }
        }
        for link in self.links.into_values() {
            link.close().await;
        }
        self.report.conclude()
    }

    async fn mention_delayed_exchanges(&self) -> Result<()> {
        let exchanges = self.from.api.exchanges(self.from.vhost.as_deref()).await?;
        for exchange in exchanges.iter().filter(|exchange| exchange.kind == DELAYED_TYPE) {
            println!(
                "exchange {:?} in {:?}: what it delays cannot be read or counted; keep --follow running for its \
                 longest delay",
                exchange.name, exchange.vhost
            );
        }
        Ok(())
    }

    async fn round(&mut self, is_last: bool) -> Result<()> {
        let mut queues = self.from.api.queues(self.from.vhost.as_deref()).await?;
        queues.retain(|queue| self.args.selects(&queue.name));
        // Delay queues come first, so that a message which falls due meanwhile is seen in one place or the other.
        queues.sort_by_cached_key(|queue| (!queue.delays(), !queue.dead_letters()));
        self.report.retain(&queues);
        // A bad login or a missing vhost shows before anything has moved.
        for queue in &queues {
            self.connect(&queue.vhost).await?;
        }
        for queue in &queues {
            self.connect(&queue.vhost).await?;
            let left = self.visit(queue, is_last).await.unwrap_or_else(|error| {
                self.links.remove(&queue.vhost);
                Some((None, Left::Failed(format!("{error:#}"))))
            });
            self.report.set_left(queue, left);
        }
        Ok(())
    }

    async fn connect(&mut self, vhost: &str) -> Result<()> {
        if !self.links.contains_key(vhost) {
            self.links.insert(vhost.into(), Link::open(&self.from, &self.to, vhost).await?);
        }
        Ok(())
    }

    /// Moves what it may. Returns how many messages stay, and why.
    async fn visit(&mut self, queue: &Queue, is_last: bool) -> Result<Option<(Option<u64>, Left)>> {
        if queue.exclusive {
            return Ok(Some((None, Left::Exclusive)));
        }
        if queue.kind == "stream" {
            return Ok(Some((None, Left::Stream)));
        }
        let link = self.links.get_mut(&queue.vhost).expect("the round has connected");
        let waiting = count(&mut link.source, &queue.name).await.context("the source")?.unwrap_or_default();
        let stay = |why| Ok(Some((Some(waiting.messages), why)));
        match self.report.why_left(queue) {
            _ if waiting.consumers > 0 => return stay(Left::Consumed),
            // A count of zero clears no failure: what was handed back may not be ready again yet.
            Some(why) if why.is_final() && (waiting.messages > 0 || !why.is_intended()) => {
                return stay(why.clone());
            }
            _ if waiting.messages == 0 => return Ok(None),
            _ => {}
        }

        let keeps_timers = queue.dead_letters() && !self.args.restarts_ttl(&queue.name);
        let present = count(&mut link.target, &queue.name).await.context("the target")?;
        let timers_stay = |why| match present {
            Some(present) if present.consumers > 0 => Left::ConsumedDelay(pattern_for(&queue.name)),
            _ => why,
        };
        if keeps_timers && queue.delays() {
            return stay(timers_stay(Left::Delay(pattern_for(&queue.name))));
        }
        let Some(present) = present else { return stay(Left::Missing) };
        let counterpart =
            self.to.api.queue(self.to.vhost.as_ref().unwrap_or(&queue.vhost), &queue.name).await?;
        let Some(counterpart) = counterpart else { return stay(Left::Missing) };
        match counterpart.lossy_limit() {
            Some(limit) if present.messages + waiting.messages > limit => {
                return stay(Left::WouldOverflow(limit));
            }
            _ if *self.interrupt.borrow() => return stay(Left::Interrupted),
            _ if is_last => return stay(Left::Arriving),
            _ if self.args.dry_run => {
                self.report.add_moved(queue, Moved { messages: waiting.messages, detoured: 0 });
                return Ok(None);
            }
            _ => {}
        }

        let only_user = (!self.impersonates).then(|| self.to.user());
        let job = Job { queue, messages: waiting.messages, keeps_timers, only_user };
        let (moved, left) = Pass::run(job, link, self.interrupt.clone()).await;
        let rest = waiting.messages.saturating_sub(moved.messages);
        self.report.add_moved(queue, moved);
        let left = match left {
            Some(why @ Left::Timer(_)) => Some(timers_stay(why)),
            Some(why @ Left::Failed(_)) => {
                self.links.remove(&queue.vhost);
                Some(why)
            }
            None if rest > 0 && *self.interrupt.borrow() => Some(Left::Interrupted),
            left => left,
        };
        Ok(left.map(|why| (Some(rest), why)))
    }
}
