import { loadExecutionState } from "../repository/history/execution-state.ts";
import { countReasons, findRejects, locateRejects, type RejectFilter } from "../repository/history/reject-search.ts";
import type * as Api from "./api-types.ts";
import { rejectView } from "./execution-summaries.ts";
import { replayTerms } from "./replays.ts";
import type { Services } from "./routes.ts";

export async function rejectPage(
  services: Services,
  id: number,
  request: RejectFilter & { readonly cursor?: number },
  limit: number,
): Promise<Api.RejectPage> {
  const { store } = services;
  const { instanceId } = await loadExecutionState(store, id);
  const found = await findRejects(store, instanceId, request, limit + 1);
  const items = found.slice(0, limit).map(rejectView);
  const next = found.length > limit ? (items.at(-1)?.id ?? null) : null;
  return {
    items,
    next,
    ...(await locateRejects(store, instanceId, request, limit)),
    ...(await replayTerms(services, id, instanceId)),
  };
}

export async function reasonList(
  { store }: Services,
  id: number,
  filter: RejectFilter,
  limit: number,
): Promise<Api.RejectReasons> {
  const { instanceId } = await loadExecutionState(store, id);
  const found = await countReasons(store, instanceId, filter, limit + 1);
  return { items: found.slice(0, limit), hasMore: found.length > limit };
}
