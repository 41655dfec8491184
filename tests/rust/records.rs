//! What a host keeps in shared memory for another store's sake: records, and counters that mirror its own.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::support::{START, config, limit};
use crate::algorithm::Entry;
use crate::decision::{Hit, Op};
use crate::store::shm::records::{self, Record, Shelf};
use crate::store::shm::{Memory, Namespace, counters, mirror};
use crate::time::{HOUR, SECOND};

fn memory(size: &str) -> Namespace {
    let view = Memory::new(None, &config("memory://", &[("size", size)])).view(START).unwrap();
    Namespace { view, salt: 0, timeout: SECOND }
}

fn put(memory: &Namespace, id: u128, bytes: Vec<u8>) -> bool {
    records::edit(memory, Shelf::Debts, id, START, |record| *record = Record { bytes, expires: START + HOUR })
        .is_ok()
}

fn get(memory: &Namespace, id: u128) -> Vec<u8> {
    records::edit(memory, Shelf::Debts, id, START, |record| record.bytes.clone()).unwrap()
}

#[test]
fn records_of_any_length_are_kept_and_scans_go_round_them_all() {
    let (memory, rng, mut kept) = (memory("64M"), &mut Rng::with_seed(1), BTreeMap::new());
    let ids: Vec<u128> = (0..3000).map(|_| rng.u128(..)).collect();
    assert!(records::is_empty(&memory, Shelf::Debts));
    for step in 0..20_000 {
        let (id, len) = (ids[rng.usize(..3000)], if step % 500 == 0 { 64 << 10 } else { rng.usize(..100) });
        assert_eq!(get(&memory, id), kept.get(&id).cloned().unwrap_or_default());
        kept.insert(id, (0..len).map(|_| rng.u8(..)).collect::<Vec<u8>>());
        assert!(put(&memory, id, kept[&id].clone()));
    }
    kept.retain(|_, bytes| !bytes.is_empty());
    assert!(records::is_empty(&memory, Shelf::Lines));

    let mut seen: Vec<u128> =
        (0..30).flat_map(|_| records::scan(&memory, Shelf::Debts, START, 100)).collect();
    seen.truncate(kept.len());
    seen.sort_unstable();
    assert!(seen.iter().eq(kept.keys()));
    assert_eq!(records::scan(&memory, Shelf::Debts, START, 5000).len(), kept.len());

    while let Some((id, _)) = kept.pop_first() {
        assert!(!records::is_empty(&memory, Shelf::Debts));
        put(&memory, id, Vec::new());
        records::scan(&memory, Shelf::Debts, START, 7);
    }
    assert!(records::is_empty(&memory, Shelf::Debts));
}

#[test]
fn a_record_expires_but_is_never_evicted() {
    let (memory, rng) = (memory("1M"), &mut Rng::with_seed(2));
    let ids: Vec<u128> = (0..5000).map(|_| rng.u128(..)).collect();
    let kept: Vec<u128> = ids.into_iter().filter(|id| put(&memory, *id, id.to_le_bytes().into())).collect();
    assert!((1000..5000).contains(&kept.len()), "{}", kept.len());
    assert!(kept.iter().all(|id| get(&memory, *id) == id.to_le_bytes()));

    assert_eq!(records::scan(&memory, Shelf::Debts, START + HOUR, 10), []);
    assert!(records::is_empty(&memory, Shelf::Debts));
}

#[test]
fn a_table_full_of_counters_leaves_room_for_records() {
    let (memory, limit, rng) = (memory("8M"), limit("50/hour"), &mut Rng::with_seed(3));
    for hit in 0..600_000 {
        let key = (hit / 6i64).to_le_bytes();
        counters::apply(&memory, Op::CONSUME, &[Hit::new(&key, &limit, 1)], START + hit).unwrap();
    }
    assert!((0..2000).all(|_| put(&memory, rng.u128(..), vec![1; 64])));
}

#[test]
fn a_lent_counter_has_the_room_asked_for_and_is_the_one_that_calls_use() {
    let (memory, limit) = (memory("8M"), limit("1000/hour"));
    let (policy, hash) = (&limit.policies()[0], memory.hash(b"k"));
    mirror::edit(&memory, hash, policy, START + 500, 500, |counter| {
        for now in START..=START + 500 {
            let mut reading = counter.read(policy, now, 1);
            counter.add(policy, &mut reading, 1, 0, None).unwrap();
        }
    })
    .unwrap();
    let outcome = counters::apply(&memory, Op::Peek, &[Hit::new(b"k", &limit, 1)], START + SECOND).unwrap();
    assert_eq!(outcome.readings[0].usage(policy), 501);

    let oldest =
        |counter: &mut crate::algorithm::Counter| counter.log.entries().first().map(|it: &Entry| it.time);
    assert_eq!(mirror::edit(&memory, hash, policy, START + SECOND, 900, oldest).unwrap(), Some(START));
    mirror::edit(&memory, hash, policy, START + SECOND, 0, |counter| counter.state = Default::default())
        .unwrap();
    assert_eq!(memory.census(START + SECOND).unwrap().counters, 0);
}
