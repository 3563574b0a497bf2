CREATE TABLE head (unit TEXT NOT NULL, timezone TEXT NOT NULL, state TEXT NOT NULL);
CREATE TABLE charges (
    grain INTEGER, period INTEGER, use TEXT, pool TEXT, flavor TEXT, worker TEXT, user TEXT, account TEXT, job TEXT,
    estimated INTEGER, first REAL, last REAL, worker_hours REAL, cost REAL,
    PRIMARY KEY (grain, period, use, pool, flavor, worker, user, account, job, estimated)
) WITHOUT ROWID;
PRAGMA user_version = 1;
INSERT INTO head VALUES ('credits', 'UTC', '{"at": 1773144900.0, "boot": ["b", 1773000000.0], "spending": {
 "day": "2026-03-10", "today": 1.5, "this_month": 7.5, "per_hour": 6.0, "charged_until": 1773144900.0,
 "users": {"ada": {"today": 1.0, "this_month": 7.0, "per_hour": 6.0}},
 "accounts": {"lab": {"today": 1.0, "this_month": 7.0, "per_hour": 6.0}},
 "meters": {"w1": {"offering": ["default", "small"], "per_hour": 6.0, "node": "w1", "size": [4.0, 8000, 0, 0],
  "joined": true, "unseen_since": null, "stopped_at": null}},
 "gaps": [{"worker": "w1", "meter": {"offering": ["default", "small"], "per_hour": 6.0},
  "start": 1773144600.0, "end": 1773144900.0, "charged": true}]}}');
INSERT INTO charges VALUES
 (0, 1773144000, 'job', 'default', 'small', 'w1', 'ada', 'lab', '9', 0, 1773144000, 1773144600, 0.1667, 1),
 (0, 1773144000, 'unknown', 'default', 'small', 'w1', '', '', '', 1, 1773144600, 1773144900, 0.0833, 0.5),
 (1, 1772409600, 'job', 'default', 'small', '', 'ada', 'lab', '7', 0, 1772409600, 1772413200, 1, 6),
 (2, 1759276800, 'job', 'default', 'large', '', 'bob', 'class', '', 1, 1759276800, 1759284000, 2, 40),
 (3, 1704067200, 'boot', 'default', 'large', '', '', '', '', 0, 1704067200, 1706000000, 5, 100),
 (3, 1704067200, 'idle', 'default', 'large', '', '', '', '', 0, 1704067200, 1706000000, 10, 200);
