//! Turns many small requests into few store calls, with one call in flight for each line, which is usually a sale.
//!
//! Requests that arrive during a call form the next one. None waits for others to come, so an idle system adds no
//! delay.

use std::{
    collections::VecDeque,
    hash::Hash,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::HashMap;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::{Instant, timeout},
};

use crate::{model::Unavailable, telemetry::metrics};

/// More busy lines than this take turns, which makes their calls fewer and larger.
const LINES_AT_ONCE: usize = 8;
/// Lines whose server is stuck keep their turns, so the others wait no longer than this for one.
const LONGEST_TURN_WAIT: Duration = Duration::from_millis(25);
const MAX_EARLY_CALLS: usize = 2;
/// After a slower call none goes early: on a store that is the bottleneck, they would time each other out.
const QUICK: Duration = Duration::from_millis(50);

/// One kind of batched call.
pub trait Batches: Send + Sync + 'static {
    /// Requests share a call only with those of the same line.
    type Line: Clone + Eq + Hash + Send + Sync;
    type Request: Send;
    type Reply: Send;

    /// Names the bound in the metrics.
    const NAME: &'static str;
    /// How many requests may wait in one line.
    const MAX_WAITING: usize;
    /// Requests that would wait longer than this for their turn are shed.
    const MAX_WAIT: Duration;

    /// How many of the waiting requests, from the front, form the next call.
    fn take<'a>(&self, waiting: impl Iterator<Item = &'a Self::Request>) -> usize;

    /// Whether a line that `newest` has made this long is sent at once, beside the call in flight.
    fn goes_early(&self, _newest: &Self::Request, _length: usize) -> bool {
        false
    }

    /// One reply for each request, in their order.
    fn call(
        &self,
        line: &Self::Line,
        requests: Vec<Self::Request>,
    ) -> impl Future<Output = Result<Vec<Self::Reply>, Unavailable>> + Send;
}

struct Job<B: Batches> {
    request: B::Request,
    since: Instant,
    reply: oneshot::Sender<Result<B::Reply, Unavailable>>,
}

struct Shared<B: Batches> {
    batches: B,
    runtime: Handle,
    /// A line is in here exactly while a task is draining it.
    lines: Mutex<HashMap<B::Line, VecDeque<Job<B>>>>,
    early_calls: Arc<Semaphore>,
    last_was_quick: AtomicBool,
    turns: Semaphore,
}

/// A cheap handle.
pub struct Batcher<B: Batches>(Arc<Shared<B>>);

impl<B: Batches> Clone for Batcher<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B: Batches> Batcher<B> {
    /// Its calls run on the runtime on which it is made.
    pub fn new(batches: B) -> Self {
        Self(Arc::new(Shared {
            batches,
            runtime: Handle::current(),
            lines: Mutex::default(),
            early_calls: Arc::new(Semaphore::new(MAX_EARLY_CALLS)),
            last_was_quick: AtomicBool::new(false),
            turns: Semaphore::new(LINES_AT_ONCE),
        }))
    }

    /// The request joins its line at once. One that is dropped from it gets [`Unavailable::Busy`].
    pub fn submit(
        &self,
        name: &B::Line,
        request: B::Request,
    ) -> impl Future<Output = Result<B::Reply, Unavailable>> + use<B> {
        let (reply, answer) = oneshot::channel();
        if let Some((jobs, permit)) = self.join(name, Job { request, since: Instant::now(), reply }) {
            let (shared, name) = (self.0.clone(), name.clone());
            let mut call = Box::pin(async move {
                shared.call(&name, jobs).await;
                drop(permit);
            });
            // A task would not start until this thread had read every request that is waiting.
            if call.as_mut().now_or_never().is_none() {
                self.0.runtime.spawn(call);
            }
        }
        answer.map(|answer| answer.unwrap_or(Err(Unavailable::Busy)))
    }

    /// Adds the job to its line, or drops it if that is full. Returns the jobs of an early call, if one is due.
    fn join(&self, name: &B::Line, job: Job<B>) -> Option<(Vec<Job<B>>, OwnedSemaphorePermit)> {
        let mut lines = self.0.lines.lock();
        let Some(line) = lines.get_mut(name) else {
            lines.insert(name.clone(), VecDeque::from([job]));
            self.0.runtime.spawn(self.0.clone().drain(name.clone()));
            return None;
        };
        if line.len() >= B::MAX_WAITING {
            metrics().bounds_passed.with(B::NAME).inc();
            return None;
        }
        let early = self.0.batches.goes_early(&job.request, line.len() + 1) && self.0.last_was_quick.load(Relaxed);
        line.push_back(job);
        if !early {
            return None;
        }
        let permit = self.0.early_calls.clone().try_acquire_owned().ok()?;
        Some((self.0.next_call(line), permit))
    }
}

impl<B: Batches> Shared<B> {
    async fn drain(self: Arc<Self>, name: B::Line) {
        loop {
            let _turn = timeout(LONGEST_TURN_WAIT, self.turns.acquire()).await;
            // Requests that are already in their sockets join this call.
            tokio::task::yield_now().await;
            let jobs = {
                let mut lines = self.lines.lock();
                let Some(line) = lines.get_mut(&name).filter(|line| !line.is_empty()) else {
                    lines.remove(&name);
                    return;
                };
                self.next_call(line)
            };
            self.call(&name, jobs).await;
        }
    }

    fn next_call(&self, line: &mut VecDeque<Job<B>>) -> Vec<Job<B>> {
        let count = self.batches.take(line.iter().map(|job| &job.request)).clamp(1, line.len());
        line.drain(..count).collect()
    }

    async fn call(&self, name: &B::Line, jobs: Vec<Job<B>>) {
        let (started, count) = (Instant::now(), jobs.len());
        let (requests, replies): (Vec<_>, Vec<_>) = jobs.into_iter().map(|job| (job.request, job.reply)).unzip();
        let result = self.batches.call(name, requests).await;
        self.last_was_quick.store(started.elapsed() < QUICK, Relaxed);
        match result {
            Ok(answers) => {
                for (reply, answer) in replies.into_iter().zip(answers) {
                    let _ = reply.send(Ok(answer));
                }
                self.shed(name, started.elapsed(), count);
            }
            Err(cause) => {
                // Those behind have waited as long, and would wait as long again for the same answer.
                let behind = self.lines.lock().get_mut(name).map(std::mem::take).unwrap_or_default();
                for reply in replies.into_iter().chain(behind.into_iter().map(|job| job.reply)) {
                    let _ = reply.send(Err(cause));
                }
            }
        }
    }

    /// Keeps only as many full calls' worth of requests as fit into `MAX_WAIT` at the last call's pace.
    ///
    /// It waits until the line is really late: in a burst one call seems slow because this thread is busy reading.
    fn shed(&self, name: &B::Line, pace: Duration, sent: usize) {
        let mut lines = self.lines.lock();
        let late = |line: &VecDeque<Job<B>>| line.len() > sent && line[0].since.elapsed() > B::MAX_WAIT / 2;
        let Some(line) = lines.get_mut(name).filter(|line| late(line)) else { return };
        let per_call = self.batches.take(line.iter().map(|job| &job.request)).max(sent);
        let fit = per_call * (B::MAX_WAIT.as_micros() / pace.as_micros().max(1)).max(1) as usize;
        if line.len() > fit {
            metrics().bounds_passed.with(B::NAME).inc_by((line.len() - fit) as u64);
            line.truncate(fit);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    /// Notes each call, and answers a request with itself once the call has been let through.
    struct Echo {
        calls: Mutex<Vec<Vec<usize>>>,
        gate: Semaphore,
    }

    impl Batches for Echo {
        type Line = usize;
        type Request = usize;
        type Reply = usize;

        const NAME: &'static str = "echo";
        const MAX_WAITING: usize = 5;
        const MAX_WAIT: Duration = Duration::from_secs(3600);

        fn take<'a>(&self, waiting: impl Iterator<Item = &'a usize>) -> usize {
            waiting.count()
        }

        fn goes_early(&self, _: &usize, length: usize) -> bool {
            length >= 3
        }

        async fn call(&self, _: &usize, requests: Vec<usize>) -> Result<Vec<usize>, Unavailable> {
            self.calls.lock().push(requests.clone());
            drop(self.gate.acquire().await);
            Ok(requests)
        }
    }

    /// The calls and the replies for twelve requests that arrive while the store answers nothing.
    async fn burst(last_was_quick: bool) -> (Vec<Vec<usize>>, Vec<usize>) {
        let batcher = Batcher::new(Echo { calls: Mutex::default(), gate: Semaphore::new(0) });
        batcher.0.last_was_quick.store(last_was_quick, Relaxed);
        let replies: Vec<_> = (0..12).map(|request| batcher.submit(&0, request)).collect();
        batcher.0.batches.gate.add_permits(1);
        let replies = join_all(replies).await.into_iter().flatten().collect();
        (batcher.0.batches.calls.lock().clone(), replies)
    }

    #[tokio::test]
    async fn two_long_lines_go_early_and_the_rest_wait_within_their_bound() {
        assert_eq!(burst(true).await, (vec![vec![0, 1, 2], vec![3, 4, 5], vec![6, 7, 8, 9, 10]], (0..11).collect()));
    }

    #[tokio::test]
    async fn nothing_goes_early_to_a_slow_store() {
        assert_eq!(burst(false).await, (vec![vec![0, 1, 2, 3, 4]], (0..5).collect()));
    }

    #[tokio::test]
    async fn lines_that_are_stuck_do_not_keep_another_from_its_call() {
        let batcher = Batcher::new(Echo { calls: Mutex::default(), gate: Semaphore::new(0) });
        let _replies: Vec<_> = (0..=LINES_AT_ONCE).map(|line| batcher.submit(&line, line)).collect();
        let all_called = async {
            while batcher.0.batches.calls.lock().len() <= LINES_AT_ONCE {
                tokio::time::sleep(LONGEST_TURN_WAIT).await;
            }
        };
        assert!(timeout(Duration::from_secs(60), all_called).await.is_ok());
    }
}
