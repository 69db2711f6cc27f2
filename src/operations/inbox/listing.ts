import type { Arrival, InboxState } from "../../domain/arrival.ts";
import type { Owed } from "../../domain/owed.ts";
import { arrivalPage, inboxStates, owedFiles, type ArrivalFilter } from "../../repository/inbox/arrival-list.ts";
import { dropWaiting } from "../../repository/inbox/arrivals.ts";
import { storeOf, type JobRepository } from "../../repository/job-repository.ts";
import { repositoryTime } from "../../repository/rows.ts";

/** A page of the files that have come to the jobs' inboxes, newest first. It needs no job file. */
export function listArrivals(
  repository: JobRepository,
  filter: ArrivalFilter = {},
): Promise<{ items: Arrival[]; next: number | null }> {
  return arrivalPage(storeOf(repository), filter);
}

/** The inboxes that have been polled, by job. */
export function listInboxes(repository: JobRepository): Promise<InboxState[]> {
  return inboxStates(storeOf(repository));
}

/** Gives up the files in a job's inbox that have not been started, and resolves to them. They can be launched by hand. */
export async function abandonFiles(repository: JobRepository, job: string): Promise<Owed[]> {
  const store = storeOf(repository);
  const owed = await owedFiles(store, await repositoryTime(store));
  await dropWaiting(store, job);
  return owed.filter((each) => each.job === job && each.executionId === null);
}
