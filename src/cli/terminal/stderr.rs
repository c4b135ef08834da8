//! A host's own messages. A thread writes them, so a client that never reads stderr blocks nothing.

use std::fmt::Write as _;
use std::sync::OnceLock;
use std::sync::mpsc::{SyncSender, channel, sync_channel};
use std::time::Duration;

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::{Context, SubscriberExt};

use super::output;

/// Past this many unwritten lines, newer ones are dropped.
const BACKLOG: usize = 1024;
const FLUSH: Duration = Duration::from_millis(500);

type Job = Box<dyn FnOnce() + Send>;

static WRITER: OnceLock<SyncSender<Job>> = OnceLock::new();

pub struct Logger;

impl Logger {
    pub fn install() -> Self {
        let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Self));
        Self
    }

    pub fn flush(self) {
        let Some(writer) = WRITER.get() else { return };
        let (done, flushed) = channel();
        if writer.try_send(Box::new(move || _ = done.send(()))).is_ok() {
            let _ = flushed.recv_timeout(FLUSH);
        }
    }
}

impl<S: Subscriber> Layer<S> for Logger {
    /// Only kitbag's own events are printed, since those of libraries could hold tokens and
    /// addresses.
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().starts_with("kitbag") && *metadata.level() <= Level::INFO
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| _ = write!(text, "{value:?}"));
        let print = match *event.metadata().level() {
            Level::ERROR => output::error::<String>,
            Level::WARN => output::warning,
            _ => output::note,
        };
        let writer = WRITER.get_or_init(|| {
            let (writer, jobs) = sync_channel::<Job>(BACKLOG);
            let _ = std::thread::Builder::new().spawn(move || {
                for job in jobs {
                    job();
                }
            });
            writer
        });
        let _ = writer.try_send(Box::new(move || print(&text)));
    }
}
