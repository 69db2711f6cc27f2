import type { VNode } from "preact";
import { route, withQuery } from "../browser/route.ts";
import { useStore } from "../browser/store.ts";
import { LinkButton } from "./button.tsx";

interface PagerProps {
  readonly shown: string;
  readonly next: number | null;
  /** The cursor of the page before, for a list that knows it. Null stands for the first page. */
  readonly previous?: number | null;
}

/** The way through a list that the API gives in pages. The cursor is in the address, so Back goes to the page before. */
export function Pager({ shown, next, previous }: PagerProps): VNode {
  const isLater = useStore(route).query.has("cursor");
  return (
    <div class="card-footer">
      <span class="faint" role="status">
        {shown}
      </span>
      <div class="row">
        {isLater && previous !== null && <LinkButton href={withQuery({ cursor: null })}>First page</LinkButton>}
        {isLater && previous !== undefined && (
          <LinkButton href={withQuery({ cursor: previous })}>Previous page</LinkButton>
        )}
        {next !== null && <LinkButton href={withQuery({ cursor: next })}>Next page</LinkButton>}
      </div>
    </div>
  );
}
