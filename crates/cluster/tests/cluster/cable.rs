//! A TCP relay between two nodes, which a test can stall or unplug.

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// Nothing passes, and nothing is closed.
    Stalled,
    /// Every connection is closed.
    Unplugged,
}

pub struct Cable {
    pub address: String,
    pub fault: watch::Sender<Fault>,
}

impl Cable {
    pub async fn to(target: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (fault, faults)) =
            (listener.local_addr().unwrap().to_string(), watch::channel(Fault::None));
        tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(near, target.clone(), faults.clone()));
            }
        });
        Self { address, fault }
    }
}

async fn relay(mut near: TcpStream, target: String, mut faults: watch::Receiver<Fault>) -> Option<()> {
    let mut far = TcpStream::connect(target).await.ok()?;
    near.set_nodelay(true).and(far.set_nodelay(true)).ok()?;
    let mut copying = Box::pin(copy_bidirectional(&mut near, &mut far));
    loop {
        let fault = *faults.borrow_and_update();
        if fault == Fault::Unplugged {
            return None;
        }
        tokio::select! {
            biased;
            changed = faults.changed() => changed.ok()?,
            _ = &mut copying, if fault == Fault::None => return None,
        }
    }
}
