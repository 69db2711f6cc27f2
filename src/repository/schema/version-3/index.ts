import type { Migration } from "../changes.ts";
import { attemptHistory } from "./attempts.ts";
import { workerLaunches } from "./workers.ts";
import { alerts } from "./alerts.ts";
import { arrivals } from "./arrivals.ts";
import { owedWork } from "./owed.ts";
import { issuedKeys } from "./issued-keys.ts";
import { handshakeMarks, handshakeTerms } from "./handshakes.ts";
import { inputs } from "./inputs.ts";
import { keySnapshots } from "./key-snapshots.ts";
import { logLines } from "./log.ts";
import { repositoryKeys, targetKeys } from "./primary-keys.ts";
import { stagedOutputs } from "./staged-outputs.ts";
import { undoEntries, undoSteps } from "./undo.ts";
import { workKeys } from "./work-keys.ts";
import { replays } from "./replays.ts";
import { backfills } from "./backfills.ts";
import { watermarks } from "./watermarks.ts";
import { rejectColumns, rejectReasons } from "./rejects.ts";

// One function for each subject, in the order in which they run. A change to a table that both kinds of database have
// stands in both lists.

/** What version 3 changes in the repository. */
export const REPOSITORY_SUBJECTS: readonly Migration[] = [
  // First, since a server may refuse to change a table that has no primary key.
  repositoryKeys,
  owedWork,
  issuedKeys,
  keySnapshots,
  workKeys,
  inputs,
  stagedOutputs,
  logLines,
  attemptHistory,
  workerLaunches,
  arrivals,
  watermarks,
  alerts,
  rejectColumns("REJECT"),
  rejectReasons,
  replays,
  backfills,
  handshakeMarks,
  handshakeTerms,
  undoSteps,
  undoEntries,
];

/** What version 3 changes in a business database. */
export const TARGET_SUBJECTS: readonly Migration[] = [
  // First, as above.
  targetKeys,
  keySnapshots,
  rejectColumns("TARGET_REJECT"),
  handshakeMarks,
  undoEntries,
];
