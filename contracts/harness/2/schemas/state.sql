-- 001_initial
CREATE TABLE lease (epoch INTEGER NOT NULL);
INSERT INTO lease VALUES (0);
CREATE TABLE events ( number INTEGER PRIMARY KEY, session TEXT NOT NULL, seq INTEGER NOT NULL, turn
  TEXT, type TEXT NOT NULL, at TEXT NOT NULL, data BLOB NOT NULL, UNIQUE (session, seq));
CREATE TABLE sessions ( number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, record BLOB NOT NULL);
CREATE TABLE turns ( number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, session TEXT NOT NULL,
  state TEXT NOT NULL, undone INTEGER NOT NULL, record BLOB NOT NULL);
CREATE INDEX turns_by_session ON turns (session);
CREATE INDEX turns_by_state ON turns (state);
CREATE TABLE approvals ( number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, session TEXT NOT NULL,
  seq INTEGER NOT NULL);
CREATE TABLE journal ( number INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT NOT NULL, turn TEXT
  NOT NULL, seq INTEGER NOT NULL, kind TEXT NOT NULL, repositories BLOB NOT NULL, changes BLOB NOT
  NULL);
CREATE INDEX journal_by_turn ON journal (turn);
CREATE TABLE applying (number INTEGER PRIMARY KEY, session TEXT NOT NULL, seq INTEGER);
CREATE TABLE blobs (digest TEXT PRIMARY KEY, data BLOB NOT NULL);

-- 002_compact_content
CREATE TABLE contents ( name TEXT PRIMARY KEY, size INTEGER NOT NULL, encoding TEXT NOT NULL, length
  INTEGER NOT NULL, pack TEXT, start INTEGER NOT NULL, data BLOB);
CREATE TABLE omissions ( digest TEXT, root TEXT, path BLOB, size INTEGER NOT NULL, PRIMARY KEY
  (digest, root, path)) WITHOUT ROWID;
