//! Lets a call have its client told of changed lists at once, with no debounce.

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

/// Asks a notifier to send what is due. The notifier answers on this channel once it has.
pub type FlushRequest = oneshot::Sender<()>;

/// The tasks that tell one client of changed lists. A legacy client has one, and a modern client has
/// one for each `subscriptions/listen`.
#[derive(Default)]
pub struct ListNotifiers(Mutex<Vec<mpsc::UnboundedSender<FlushRequest>>>);

impl ListNotifiers {
    /// Adds a notifier, which counts until it drops the receiver.
    pub fn register(&self) -> mpsc::UnboundedReceiver<FlushRequest> {
        let (notifier, requests) = mpsc::unbounded_channel();
        let mut notifiers = self.0.lock();
        notifiers.retain(|notifier| !notifier.is_closed());
        notifiers.push(notifier);
        requests
    }

    /// Returns once the client's notifications of all changes so far are in its queues.
    pub async fn flush(&self) {
        let notifiers = self.0.lock().clone();
        for notifier in notifiers {
            let (request, flushed) = oneshot::channel();
            // A notifier that has ended drops the request, which ends the wait too.
            let _ = notifier.send(request);
            let _ = flushed.await;
        }
    }
}
