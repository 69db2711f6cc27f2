import type { Job } from "batchwright";
import { load } from "./orders.ts";
import upsert from "./upsert.ts";

export const undoableLoad: Job = { ...load, name: "undoable-load", undoable: "1d" };

export const undoableUpsert: Job = { ...upsert, name: "undoable-upsert", undoable: "1d" };
