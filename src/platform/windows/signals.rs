//! Requests from outside that would end this process. On Windows they come from its console.

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};

use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};

pub use crate::platform::types::Signal;

/// Polls for one kind of event. tokio has a type of its own for each.
type Event = Box<dyn FnMut(&mut Context<'_>) -> Poll<Option<()>> + Send + Sync>;

pub struct SignalListener(Vec<Event>);

impl SignalListener {
    pub fn new(signals: &[Signal]) -> io::Result<Self> {
        let mut events: Vec<Event> = Vec::new();
        for signal in signals {
            match signal {
                Signal::Interrupt => {
                    let mut pressed = ctrl_c()?;
                    events.push(Box::new(move |context| pressed.poll_recv(context)));
                }
                Signal::Terminate => {
                    let mut asked = ctrl_break()?;
                    let mut closed = ctrl_close()?;
                    let mut shut_down = ctrl_shutdown()?;
                    events.push(Box::new(move |context| asked.poll_recv(context)));
                    events.push(Box::new(move |context| closed.poll_recv(context)));
                    events.push(Box::new(move |context| shut_down.poll_recv(context)));
                }
                // No process outlives its console, so closing that is a request to end.
                Signal::Hangup => {}
            }
        }
        Ok(Self(events))
    }

    pub async fn next(&mut self) {
        poll_fn(|context| {
            let has_come = self.0.iter_mut().any(|event| event(context).is_ready());
            if has_come { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

/// Does nothing, since Windows has no such limit.
pub fn survive_file_size_limit() {}
