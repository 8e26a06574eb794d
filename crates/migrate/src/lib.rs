//! `leveret migrate`: moves waiting messages from one broker to another.
//!
//! It is a client of both, by AMQP and the management API. A message is acknowledged at the source only once the
//! target has confirmed it, so a failure can repeat a message but never lose one. Definitions are not its job.

mod api;
mod args;
mod endpoint;
mod intake;
mod left;
mod link;
mod migration;
mod pass;
mod queue;
mod report;
mod route;
mod wire;

use std::process;

use anyhow::Result;
pub use args::Args;
use migration::Migration;
use tokio::{
    runtime::Builder,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

/// Becomes true at the first Ctrl-C.
type Interrupt = watch::Receiver<bool>;

/// Moves what can be moved, and says what stays. Fails if anything stays that should have moved.
pub fn run(args: Args) -> Result<()> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { Migration::prepare(args, watch_signals()?).await?.run().await })
}

fn watch_signals() -> Result<Interrupt> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (sender, receiver) = watch::channel(false);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if sender.send_replace(true) {
                eprintln!("error: stopped at once; messages that were under way may now be on both brokers");
                process::exit(130);
            }
            eprintln!("finishing the messages that are under way; a second Ctrl-C stops at once");
        }
    });
    Ok(receiver)
}
