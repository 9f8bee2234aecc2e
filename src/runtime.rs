//! The tokio runtime that a client's timers, sockets and tasks belong to.

use std::cell::OnceCell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::{io, thread};

use futures_util::FutureExt;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracing::dispatcher;

use crate::{Error, ErrorKind, Result};

thread_local! {
    /// Set on a background thread, to the runtime that started it.
    static USERS_RUNTIME: OnceCell<Handle> = const { OnceCell::new() };
}

#[derive(Clone)]
pub(crate) struct Runtime {
    handle: Handle,
    /// A background thread ends when the last clone of this is dropped.
    _keeps_thread: Option<Arc<oneshot::Sender<()>>>,
}

impl Runtime {
    pub(crate) fn current() -> Result<Self> {
        Handle::try_current().map(|handle| Self { handle, _keeps_thread: None }).map_err(|_| {
            Error::invalid(
                "this thread has no tokio runtime; await the builder inside one, as under #[tokio::main]",
            )
        })
    }

    /// A runtime on a thread of its own, for work that must go on while the user's threads are blocked.
    pub(crate) fn background(name: &str) -> Result<Self> {
        let (users, subscriber) = (Self::current()?.handle, dispatcher::get_default(Clone::clone));
        let ((keeps_thread, dropped), (send_handle, handle)) =
            (oneshot::channel::<()>(), mpsc::sync_channel(1));
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = send_handle.send(Ok(runtime.handle().clone()));
                USERS_RUNTIME.with(|cell| drop(cell.set(users)));
                // Without a subscriber of the caller's own, the thread follows the global one.
                let is_set = !subscriber.is::<tracing::subscriber::NoSubscriber>();
                let _traced = is_set.then(|| dispatcher::set_default(&subscriber));
                let _ = runtime.block_on(dropped);
            }
            Err(error) => drop(send_handle.send(Err(error))),
        };
        let started = thread::Builder::new().name(name.to_owned()).spawn(run);
        match started.and_then(|_| handle.recv().map_err(io::Error::other)?) {
            Ok(handle) => Ok(Self { handle, _keeps_thread: Some(Arc::new(keeps_thread)) }),
            Err(error) => Err(Error::new(ErrorKind::Io, format!("cannot start the thread {name}: {error}"))),
        }
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Polls `work` in this runtime whenever the calling thread has none. tokio's timers, sockets and
    /// `spawn` would panic otherwise.
    pub(crate) async fn lend_to<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        poll_fn(|context| {
            if Handle::try_current().is_ok() {
                return work.as_mut().poll(context);
            }
            if self.has_stopped() {
                return Poll::Ready(Err(Error::new(ErrorKind::Closed, "the client's runtime has stopped")));
            }
            let _entered = self.handle.enter();
            work.as_mut().poll(context)
        })
        .await
    }

    /// A runtime that has stopped cancels each new task at once.
    fn has_stopped(&self) -> bool {
        self.handle.spawn(async {}).now_or_never().is_some_and(|outcome| outcome.is_err())
    }
}

/// Spawns a task that runs the user's code, and so must not be on a [background](Runtime::background) thread.
pub(crate) fn spawn_for_user<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    with_users_runtime(|| tokio::spawn(task))
}

/// On a background thread, makes `tokio::spawn` and the like mean the user's runtime during `work`.
pub(crate) fn with_users_runtime<T>(work: impl FnOnce() -> T) -> T {
    USERS_RUNTIME.with(|runtime| {
        let _entered = runtime.get().map(Handle::enter);
        work()
    })
}

/// Whether tokio's clock stands still, as in a test with `start_paused`. Another runtime's clock would not.
pub(crate) fn is_clock_paused() -> bool {
    let (before, real) = (tokio::time::Instant::now(), std::time::Instant::now());
    while real.elapsed().is_zero() {}
    tokio::time::Instant::now() == before
}
