//! The store's rules, and the makings of tests elsewhere.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, Instant};

use rooivalk_contracts::RiskLevel::{Critical, High, Low, Medium};
use rooivalk_contracts::link::{
    BundleItem, BundleReader, Heartbeat, LossCause, Presence, Ranges, Receipt, Record, Uptime,
};
use rooivalk_contracts::*;
use uuid::Uuid;

use super::schema::Sql;
use super::*;

pub fn node() -> NodeName {
    "depot/mast".parse().unwrap()
}

pub fn start() -> Now {
    let uptime = Uptime { boot: Uuid::from_u128(1), ms: 60_000 };
    Now { mono: Instant::now(), wall: Timestamp::from_seconds(1.8e9), uptime }
}

pub fn later(now: &Now, span: Duration) -> Now {
    let uptime = Uptime { ms: now.uptime.ms + span.as_millis() as u64, ..now.uptime };
    Now { mono: now.mono + span, wall: now.wall + span, uptime }
}

/// Scattered, like the ids that other programs post.
pub fn id(number: u64) -> Uuid {
    Uuid::from_u64_pair(number.wrapping_mul(0x9e37_79b9_7f4a_7c15), number)
}

pub fn entry(number: u64, risk: RiskLevel) -> Entry {
    let packet = EdgeEscalationPacket {
        event_id: id(number),
        site_id: node().site_id,
        event_label: Label::RfAnomaly.into(),
        summary: Summary::fitted(&format!(
            "Emitter {number} hops near 2437 MHz, 18 dB over the floor."
        )),
        confidence: Confidence::rounded(0.9),
        telemetry_refs: vec![BlobRef::of(&node().site_id, &number.to_be_bytes())],
        requires_cloud_analysis: false,
    };
    let (observed_at, state) = (Timestamp::from_seconds(1.8e9), IncidentState::Open);
    let incident = id(number);
    Escalation {
        packet,
        observed_at,
        incident,
        state,
        risk,
        subject: None,
        position: None,
        test: false,
    }
    .into()
}

/// With `size` bytes of evidence that do not compress.
pub fn evidenced(number: u64, risk: RiskLevel, size: usize, may_leave: bool) -> Entry {
    let (mut bytes, mut entry) = (vec![0; size], entry(number, risk));
    fastrand::Rng::with_seed(number).fill(&mut bytes);
    entry.escalation.packet.telemetry_refs = vec![BlobRef::of(&node().site_id, &bytes)];
    entry.evidence.push(Evidence::new(&bytes, "application/octet-stream", may_leave));
    entry
}

pub fn tool_call(number: u64) -> Telemetry {
    Telemetry::Tool(ToolExecutionEvent {
        trace_id: id(number),
        tool_name: "capture".to_owned(),
        action: "record".to_owned(),
        success: true,
        latency_ms: number,
        retry_count: 0,
    })
}

pub fn sensed(entry: Entry) -> Submission {
    Submission { escalations: vec![entry], ..Submission::default() }
}

pub fn posted(numbers: std::ops::Range<u64>, risk: RiskLevel) -> Submission {
    let escalations = numbers.map(|number| entry(number, risk)).collect();
    Submission { escalations, posted: true, ..Submission::default() }
}

impl Engine {
    pub fn submit(&mut self, now: &Now, submission: Submission) -> Result<Stored, Fault> {
        self.commit(now, submission, || None).remove(0)
    }

    /// Checks the ledger against the rows.
    pub fn assert_balanced(&self) {
        let mut held = [0, 0, 0, self.spill.records().count() as u64];
        let sql = "SELECT state, count(*) FROM packets GROUP BY state";
        for (state, rows) in self.db.all(sql, [], |row| <(u8, u32)>::try_from(row)).unwrap() {
            held[usize::from(state) - 2] += u64::from(rows);
        }
        assert_eq!(self.ledger.held, held);
        assert!(self.ledger.accepted >= self.ledger.dropped + held.iter().sum::<u64>());
    }

    fn settle(&mut self) {
        let mut now = start();
        while let Some(due) = self.upkeep(&now) {
            now.mono = due;
        }
        self.assert_balanced();
    }

    fn take(&mut self, now: &Now, packets: usize) -> Vec<Record> {
        match self.exchange(now, Vec::new(), Order { packets, ..Order::default() }) {
            Supply::Packets(records) => records,
            _ => Vec::new(),
        }
    }

    fn tell(&mut self, report: Report) {
        self.exchange(&start(), vec![report], Order::default());
        self.settle();
    }

    fn confirm_seqs(&mut self, first: u64, last: u64) {
        let held = [(self.run, Ranges::span(first, last))].into();
        self.tell(Report::Receipt(Receipt { held, ..Receipt::default() }));
    }

    fn rows(&self, from: &str) -> u32 {
        self.db.first::<(u32,)>(&format!("SELECT count(*) FROM {from}"), []).unwrap().unwrap().0
    }

    fn heartbeat(&mut self, now: &Now) -> Heartbeat {
        let key = NodeKey::from_seed(&[1; 32]).public();
        let mut heartbeat = Heartbeat::new(Presence::Online, key, self.run);
        self.audit(now, &mut heartbeat, 0);
        heartbeat
    }
}

#[test]
fn lanes_go_by_risk_and_within_one_the_last_minute_goes_first() {
    let (mut engine, then) = (Engine::in_memory(8 << 20), start());
    let now = later(&then, Duration::from_secs(62));
    let arrivals = [(then, Low), (then, Medium), (then, Critical), (now, Medium), (now, High)];
    for (number, (at, risk)) in (1..).zip(arrivals) {
        engine.submit(&at, sensed(entry(number, risk))).unwrap();
    }
    let batches =
        [(); 4].map(|()| engine.take(&now, 9).iter().map(|it| it.seq).collect::<Vec<_>>());
    assert_eq!(batches, [vec![3], vec![5], vec![4, 2, 1], vec![]]);
}

#[test]
fn a_repeated_id_is_stored_once_whether_or_not_it_is_indexed_yet() {
    let (mut engine, now) = (Engine::in_memory(64 << 20), start());
    engine.submit(&now, posted(0..8200, Medium)).unwrap();
    engine.settle();
    engine.submit(&now, posted(8200..8210, Medium)).unwrap();
    assert_eq!(engine.rows("ids"), 8200);
    engine.kill();
    let mut repeats = posted(8100..8212, Medium);
    repeats.escalations.push(entry(8211, Medium));
    assert_eq!(engine.submit(&now, repeats).unwrap().packets, 2);

    let full = engine.status().bytes;
    engine.run = RunId(1);
    engine.confirm_seqs(1, 8210);
    assert!(engine.status().bytes < full / 5, "space comes back after delivery");
    assert!(engine.rows("ids") < 2000);
}

#[test]
fn a_full_store_gives_things_up_in_order() {
    let (mut engine, now) = (Engine::in_memory(512 << 10), start());
    engine.submit(&now, posted(0..40, High)).unwrap();
    engine.confirm_seqs(1, 40);
    engine.submit(&now, posted(40..120, Low)).unwrap();
    engine.tell(Report::Delivered(Cargo::Packets(Ranges::span(81, 120))));
    engine.submit(&now, posted(120..160, Medium)).unwrap();
    let escalations =
        vec![evidenced(160, High, 20_000, true), evidenced(161, Medium, 20_000, true)];
    let telemetry = (0..60).map(tool_call).collect();
    engine.submit(&now, Submission { escalations, telemetry, ..Submission::default() }).unwrap();

    let classes = [
        "packets WHERE state = 2",
        "telemetry",
        "evidence WHERE lane = 1",
        "evidence WHERE lane = 2",
        "packets WHERE lane = 0 AND state = 3",
        "packets WHERE lane = 0 AND state = 5",
        "packets WHERE lane = 1",
    ];
    let whole = classes.map(|class| engine.rows(class));
    let mut number = 1000;
    while engine.submit(&now, posted(number..number + 4, High)).is_ok() {
        let left = classes.map(|class| engine.rows(class));
        let last_touched = (0..classes.len()).rfind(|&at| left[at] < whole[at]).unwrap_or(0);
        assert!(left[..last_touched].iter().all(|rows| *rows == 0), "{left:?}");
        number += 4;
    }
    engine.assert_balanced();
    let Status { queue, fault, .. } = engine.status();
    assert_eq!((queue.dropped_telemetry, queue.dropped_evidence), (60, 2));
    assert_eq!(queue.dropped, 121 - u64::from(engine.rows("packets WHERE lane < 2")));
    assert!(queue.dropped > 100 && fault.is_some());
    assert_eq!(engine.heartbeat(&now).lost[&LossCause::Full].count(), queue.dropped);
}

#[test]
fn in_a_full_lane_a_sensor_displaces_the_oldest_and_a_lower_lane_displaces_nothing() {
    let (mut engine, now) = (Engine::in_memory(256 << 10), start());
    let refused = (0..).find(|&n| engine.submit(&now, posted(n..n + 1, Medium)).is_err()).unwrap();
    assert_eq!(engine.submit(&now, posted(0..9, Medium)).unwrap().packets, 0, "a retry is no loss");
    engine.submit(&now, sensed(entry(9000, Low))).unwrap();
    assert_eq!((engine.rows("packets"), engine.status().queue.dropped), (refused as u32, 1));
    engine.submit(&now, sensed(entry(9001, Medium))).unwrap();
    assert_eq!(engine.rows("packets WHERE seq = 1"), 0);
    assert_eq!(engine.rows(&format!("packets WHERE seq = {}", refused + 2)), 1);
    engine.assert_balanced();
}

#[test]
fn a_site_with_no_collector_never_fills_up_with_what_it_has_sent() {
    let (mut engine, now) = (Engine::in_memory(256 << 10), start());
    for first in (0..2000).step_by(40) {
        engine
            .submit(&now, posted(first..first + 40, if first < 900 { High } else { Low }))
            .unwrap();
        engine.tell(Report::Delivered(Cargo::Packets(Ranges::span(first + 1, first + 40))));
    }
    let queue = engine.status().queue;
    assert_eq!((queue.delivered, queue.dropped), (2000, 0));
}

#[test]
fn a_receipt_for_another_run_confirms_nothing() {
    let (mut engine, now) = (Engine::in_memory(8 << 20), start());
    engine.submit(&now, posted(0..3, Medium)).unwrap();
    let held = [(RunId(99), Ranges::span(1, Record::MAX_SEQ))].into();
    engine.tell(Report::Receipt(Receipt { held, ..Receipt::default() }));
    assert_eq!(engine.status().queue.pending, 3);
}

#[test]
fn on_a_full_disk_a_sensor_s_packet_is_sent_and_later_saved_and_a_post_is_refused() {
    let (mut engine, now) = (Engine::in_memory(8 << 20), start());
    engine.set_disk_full(true);
    assert!(engine.submit(&now, posted(0..1, Medium)).is_err());
    engine.submit(&now, sensed(evidenced(1, High, 100, true))).unwrap();
    assert_eq!(engine.take(&now, 9)[0].seq, 1);
    engine.set_disk_full(false);
    engine.settle();
    assert_eq!(
        (engine.rows("packets"), engine.rows("evidence"), engine.status().fault),
        (1, 1, None)
    );
}

#[test]
fn a_record_made_before_the_clock_was_set_can_be_dated_after_a_reboot() {
    let mut engine = Engine::in_memory(8 << 20);
    let unset = Now { wall: Timestamp::from_seconds(60.0), ..start() };
    let mut early = entry(1, High);
    early.escalation.observed_at = Timestamp::from_seconds(58.0);
    engine.submit(&unset, sensed(early)).unwrap();
    engine.submit(&later(&start(), Duration::from_secs(40)), sensed(entry(2, High))).unwrap();
    let rebooted = Now { uptime: Uptime { boot: Uuid::from_u128(2), ms: 0 }, ..unset };
    engine.kill();
    let (records, boots) = (engine.take(&rebooted, 9), engine.heartbeat(&rebooted).boots);
    assert_eq!(records[0].unset_clock.unwrap().after(boots[0].at).seconds(), 1.8e9 - 2.0);
    assert_eq!(records[1].unset_clock, None);
}

fn open(folder: &Path, cap: u64) -> (Engine, Option<Rescue>) {
    Engine::open(home::Home::lock(folder).unwrap(), cap, RunId(fastrand::u64(..))).unwrap()
}

#[test]
fn the_cap_covers_the_log() {
    let (folder, cap, now) = (tempfile::tempdir().unwrap(), 1 << 20, start());
    let (mut engine, _) = open(folder.path(), cap);
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..150 {
        let (first, risk) = (round * 1000, *rng.choice(RiskLevel::ALL).unwrap());
        let _ = engine.submit(&now, posted(first..first + [3, 30, 400][rng.usize(..3)], risk));
        engine
            .submit(&now, sensed(evidenced(first + 999, risk, rng.usize(..90_000), true)))
            .unwrap();
        let files =
            fs::read_dir(&folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        let bytes: u64 = files.sum();
        assert!(bytes <= cap, "{bytes} in round {round}");
        engine.settle();
    }
    assert!(engine.status().queue.dropped > 0);
}

/// A store of 300 packets of which the first 100 are confirmed, left as `kill -9` leaves it.
fn killed_store(checkpointed: bool) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let (mut engine, _) = open(folder.path(), 64 << 20);
    let notes = vec![("cursor".to_owned(), b"7".to_vec())];
    engine.submit(&start(), Submission { notes, ..posted(0..100, Medium) }).unwrap();
    engine.confirm_seqs(1, 100);
    for first in (100..300).step_by(20) {
        engine.submit(&start(), posted(first..first + 20, Medium)).unwrap();
    }
    if checkpointed {
        engine.close();
    }
    folder
}

fn overwrite(path: &Path, offset: u64, bytes: &[u8]) {
    fs::OpenOptions::new().write(true).open(path).unwrap().write_all_at(bytes, offset).unwrap();
}

/// Opens the store and drains it. Returns the packets sent, and the heartbeat that follows.
fn recover(folder: &Path) -> (Ranges, Heartbeat) {
    let (mut engine, _) = open(folder, 64 << 20);
    let mut sent = Ranges::default();
    for _ in 0..3 {
        engine.take(&start(), 1000).iter().for_each(|record| sent.insert(record.seq, record.seq));
        engine.settle();
    }
    let heartbeat = engine.heartbeat(&start());
    assert!(folder.join(&heartbeat.rescue.as_ref().unwrap().kept_as).exists());
    engine.submit(&start(), posted(300..301, Medium)).unwrap();
    assert_eq!(engine.take(&start(), 9)[0].seq, 301, "numbers go on");
    let lost = heartbeat.lost.get(&LossCause::Damaged).cloned().unwrap_or_default();
    assert_eq!(Ranges::span(101, 300).without(&sent).without(&lost), Ranges::default());
    assert_eq!(heartbeat.queue.unwrap().dropped + sent.count(), 200);
    (sent, heartbeat)
}

#[test]
fn a_zeroed_database_is_kept_and_its_loss_declared() {
    let folder = killed_store(true);
    let path = folder.path().join("store.db");
    overwrite(&path, 0, &vec![0; path.metadata().unwrap().len() as usize]);
    assert_eq!(recover(folder.path()).1.rescue.unwrap().lost, 200);
}

#[test]
fn packets_are_carved_out_of_a_database_whose_header_is_gone() {
    let folder = killed_store(true);
    overwrite(&folder.path().join("store.db"), 0, &[0; 4096]);
    assert_eq!(recover(folder.path()).0, Ranges::span(101, 300));
}

#[test]
fn a_bad_page_or_bit_costs_only_its_own_packets() {
    for whole_page in [true, false] {
        let folder = killed_store(true);
        let path = folder.path().join("store.db");
        let at = memchr::memmem::rfind(&fs::read(&path).unwrap(), b"Emitter 200 ").unwrap() as u64;
        match whole_page {
            true => overwrite(&path, at / 2048 * 2048, &[0xa5; 2048]),
            false => overwrite(&path, at, b"e"),
        }
        let (sent, _) = recover(folder.path());
        assert!((if whole_page { 188..200 } else { 199..200 }).contains(&sent.count()), "{sent}");
        assert_eq!(Reader::open(folder.path()).unwrap().note("cursor").unwrap().unwrap(), b"7");
    }
}

#[test]
fn the_log_of_an_emptied_or_deleted_database_is_rescued() {
    for spoil in [|path| fs::write(path, ""), fs::remove_file] {
        let folder = killed_store(false);
        spoil(folder.path().join("store.db")).unwrap();
        assert!(Reader::open(folder.path()).is_err());
        assert_eq!(recover(folder.path()).0, Ranges::span(101, 300));
    }
}

#[test]
fn a_rescue_that_fails_keeps_its_fault_and_its_lock_until_it_works() {
    let folder = killed_store(true);
    let (path, obstacle) = (folder.path().join("store.db"), folder.path().join("store.db.rescued"));
    let (mut engine, now) = (open(folder.path(), 64 << 20).0, start());
    fs::create_dir(&obstacle).unwrap();
    engine.fail(&schema::damage("a bad page"));
    let retry_at = engine.upkeep(&now);

    engine.submit(&now, sensed(entry(900, High))).unwrap();
    assert!(engine.status().fault.is_some());
    assert!(engine.upkeep(&now) == retry_at && retry_at > Some(now.mono));
    let inode = format!(":{} ", path.metadata().unwrap().ino());
    assert!(fs::read_to_string("/proc/locks").unwrap().contains(&inode));

    fs::remove_dir(obstacle).unwrap();
    engine.upkeep(&later(&now, Duration::from_secs(60)));
    let Status { fault, queue, rescue, .. } = engine.status();
    assert_eq!((fault, queue.pending, rescue.unwrap().lost), (None, 201, 0));
}

#[test]
fn a_cut_log_is_noticed() {
    let folder = killed_store(false);
    let log = fs::OpenOptions::new().write(true).open(folder.path().join("store.db-wal")).unwrap();
    log.set_len(log.metadata().unwrap().len() * 4 / 5).unwrap();
    assert!((20..200).contains(&recover(folder.path()).0.count()));
}

#[test]
fn no_damage_stops_the_store_from_opening_and_taking_packets() {
    let (good, mut rng) = (killed_store(true), fastrand::Rng::with_seed(2));
    for _ in 0..30 {
        let (folder, mut bytes) =
            (tempfile::tempdir().unwrap(), fs::read(good.path().join("store.db")).unwrap());
        // The first pages hold the schema, the ledger and the roots. Bytes 60 to 63 are the version.
        let reach = [2048, 30_000, bytes.len() - 8][rng.usize(..3)];
        let at = rng.usize(64..reach);
        rng.fill(&mut bytes[at..at + 8]);
        fs::write(folder.path().join("store.db"), bytes).unwrap();
        let (mut engine, _) = open(folder.path(), 64 << 20);
        for _ in 0..2 {
            engine.submit(&start(), sensed(evidenced(900, Critical, 10, true))).unwrap();
            engine.take(&start(), 1000);
            (0..3).for_each(|_| _ = engine.upkeep(&start()));
        }
        assert_eq!(engine.status().fault, None, "damage at {at}");
    }
}

#[test]
fn a_store_from_a_newer_release_is_refused_untouched() {
    let folder = killed_store(true);
    let path = folder.path().join("store.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = fs::read(&path).unwrap();
    let fault = Store::open(folder.path(), &Settings::default()).err().unwrap();
    assert!(fault.what.contains("newer release"), "{fault}");
    assert!(Reader::open(folder.path()).is_err());
    assert!(fs::read(&path).unwrap() == before);
}

/// The contents of the fixtures. A new format adds a file, made by running this test with
/// `ROOIVALK_WRITE_FIXTURE` set.
fn fill_fixture(engine: &mut Engine) {
    let escalations =
        vec![entry(1, Low), evidenced(2, High, 300, true), evidenced(3, Medium, 300, false)];
    let notes = vec![("cursor".to_owned(), b"7".to_vec())];
    let submission =
        Submission { escalations, telemetry: vec![tool_call(2)], notes, ..Submission::default() };
    engine.submit(&start(), submission).unwrap();
    engine.confirm_seqs(1, 1);
}

#[test]
fn a_store_of_each_released_format_opens_with_all_it_held() {
    let fixture =
        |version| format!("{}/src/store/fixtures/format-{version}.db", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("ROOIVALK_WRITE_FIXTURE").is_some() {
        let mut engine = Engine::in_memory(8 << 20);
        fill_fixture(&mut engine);
        engine.db.execute("VACUUM INTO ?", [fixture(schema::VERSION)]).unwrap();
    }
    for version in 1..=schema::VERSION {
        let folder = tempfile::tempdir().unwrap();
        fs::copy(fixture(version), folder.path().join("store.db")).unwrap();
        let store = Store::open(folder.path(), &Settings::default()).unwrap();
        assert_eq!((store.rescued(), store.status().queue.pending), (None, 2));
        assert_eq!(store.note_blocking("cursor").unwrap(), b"7");
        store.submit_blocking(posted(3..5, Low)).unwrap();

        let (reader, mut bundle) = (Reader::open(folder.path()).unwrap(), Vec::new());
        assert_eq!(reader.packet(id(1)).unwrap().unwrap().delivery, Delivery::Confirmed);
        assert_eq!(reader.write_bundle(&node(), store.key(), &mut bundle).unwrap(), (4, 1));
        let items: Vec<_> = BundleReader::new(&bundle[..]).unwrap().map(Result::unwrap).collect();
        let [BundleItem::Records(sealed), BundleItem::Blob { digest, .. }] = &items[..] else {
            panic!("private evidence must stay out of a bundle: {items:?}")
        };
        let second = evidenced(2, High, 300, true);
        assert_eq!(
            (&sealed.records[1].escalation, *digest),
            (&second.escalation, second.evidence[0].digest)
        );
        assert!(
            sealed.records[1..].iter().map(|it| it.prev).eq(sealed.hashes[..3].iter().copied())
        );
    }
}
