import type { VNode } from "preact";
import { route, withQuery } from "../browser/route.ts";
import { useStore } from "../browser/store.ts";
import { LinkButton } from "./button.tsx";

/** The way through a list that the API gives in pages. The cursor is in the address, so Back goes to the page before. */
export function Pager({ shown, next }: { readonly shown: string; readonly next: number | null }): VNode {
  const { query } = useStore(route);
  return (
    <div class="card-footer">
      <span class="faint" role="status">
        {shown}
      </span>
      <div class="row">
        {query.has("cursor") && <LinkButton href={withQuery({ cursor: null })}>First page</LinkButton>}
        {next !== null && <LinkButton href={withQuery({ cursor: next })}>Next page</LinkButton>}
      </div>
    </div>
  );
}
