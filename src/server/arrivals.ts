import { arrivalPage, inboxStates, type ArrivalFilter } from "../repository/inbox/arrival-list.ts";
import type { Store } from "../repository/job-repository.ts";
import type { Arrivals } from "./api-types.ts";

export async function arrivalList(store: Store, filter: ArrivalFilter): Promise<Arrivals> {
  const inboxes = (await inboxStates(store)).filter(({ job }) => job === (filter.job ?? job));
  const { items, next } = await arrivalPage(store, filter);
  return {
    inboxes: inboxes.map((each) => ({ ...each, polled: each.polled.toISOString() })),
    items: items.map((each) => ({ ...each, seen: each.seen.toISOString() })),
    next,
  };
}
