import type { Reject } from "../../domain/reject.ts";
import type { StepScope } from "../../domain/scope.ts";
import type { DatabaseReader } from "../../domain/transaction.ts";
import { sql } from "../../domain/sql.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { MAX_BATCH_BYTES, type ItemReader } from "../../item/item-reader.ts";
import { pagedReader, type FetchedPage } from "../../item/paged-reader.ts";
import { independent } from "../../item/replayable.ts";
import { reveal } from "../../secrets/references.ts";
import { storeOf, type JobRepository } from "../job-repository.ts";
import { JobExplorer } from "./job-explorer.ts";

const PAGE_SIZE = 1000;

const REPOSITORY = Symbol.for("batchwright.repository");

/** The part of a scope through which {@link rejectReader} reaches the repository. */
export function repositoryScope(repository: JobRepository): object {
  return { [REPOSITORY]: repository };
}

export function isRepositoryDatabase(scope: StepScope, database: DatabaseReader): boolean {
  return REPOSITORY in scope && repositoryOf(scope).database === database;
}

export function repositoryOf(scope: StepScope): JobRepository {
  if (REPOSITORY in scope) return scope[REPOSITORY] as JobRepository;
  throw new JobDefinitionError("This reader works only inside a step, with the step's own scope.");
}

/** Reads what the job's earlier steps have skipped, in all executions of the instance, in the order of their commits. */
export function rejectReader(): ItemReader<Reject> {
  const reader: ItemReader<Reject, { readonly taken: number }> = {
    kind: "pages",
    open(position, scope) {
      const { instanceId, name } = scope.step;
      let taken = position?.taken ?? 0;
      const fetchPage = async (cursor: number | undefined, limit: number): Promise<FetchedPage<Reject, number>> => {
        const { items, next } = await new JobExplorer(repositoryOf(scope)).rejects(instanceId, { cursor, limit });
        // The step would otherwise read what it skips itself, and might never end.
        return { items: items.filter(({ step }) => step !== name).map(revealed), next };
      };
      const fetch = async (cursor: number | undefined): Promise<FetchedPage<Reject, number>> => {
        const page = await fetchPage(cursor, await countFitting(scope, cursor));
        // The first release always took full pages, so its position may lie past the end of this one.
        const isShort = page.items.length < taken;
        taken = 0;
        return isShort ? fetchPage(cursor, PAGE_SIZE) : page;
      };
      const pages = pagedReader(fetch, { source: "rejects", id: ({ id }) => id });
      return (pages as typeof reader).open(position, scope);
    },
  };
  return independent(reader);
}

function revealed(reject: Reject): Reject {
  return reject.raw && reject.spelling?.json ? { ...reject, raw: reveal(reject.raw) } : reject;
}

/** How many of the rejects after `cursor` fit a batch. */
async function countFitting(scope: StepScope, cursor = 0): Promise<number> {
  const { database, tables } = storeOf(repositoryOf(scope));
  const rows = await database.query<{ bytes: number }>(sql`
    select coalesce(octet_length(raw), 0) + coalesce(octet_length(item), 0) as bytes from ${tables.reject}
    where job_instance_id = ${scope.step.instanceId} and reject_id > ${cursor} order by reject_id limit ${PAGE_SIZE}`);
  let total = 0;
  const last = rows.findIndex(({ bytes }) => (total += bytes) >= MAX_BATCH_BYTES);
  return last < 0 ? PAGE_SIZE : last + 1;
}
