import { job } from "batchwright";
import { load } from "./orders.ts";
import upsert from "./upsert.ts";

export const undoableLoad = job("undoable-load", { undoable: "1d", steps: load.steps });

export const undoableUpsert = job("undoable-upsert", { undoable: "1d", steps: upsert.steps });
