import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { Icon } from "./icon.tsx";
import "./page.css";

interface PageProps {
  readonly title: string;
  /** The pages above this one, outermost first. */
  readonly trail?: readonly { readonly label: string; readonly href: string }[];
  /** Stands on the line of the title. */
  readonly badges?: ComponentChildren;
  readonly summary?: ComponentChildren;
  readonly actions?: ComponentChildren;
  readonly children: ComponentChildren;
}

export function Page({ title, trail, badges, summary, actions, children }: PageProps): VNode {
  useEffect(() => {
    document.title = `${title} · Batchwright`;
  }, [title]);
  return (
    <div class="stack">
      <header class="page-header">
        {trail && (
          <nav class="trail" aria-label="Breadcrumb">
            {trail.map(({ label, href }, index) => (
              <>
                {index > 0 && <Icon name="right" />}
                <a class="truncate" href={href}>
                  {label}
                </a>
              </>
            ))}
          </nav>
        )}
        <div class="page-heading">
          <div class="row">
            <h1>{title}</h1>
            {badges}
          </div>
          {summary && <div class="page-summary">{summary}</div>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </header>
      {children}
    </div>
  );
}

export interface Tab {
  readonly label: string;
  readonly href: string;
  readonly isCurrent: boolean;
  readonly count?: string | undefined;
}

/** Each tab is a link, so that it can be shared. */
export function Tabs({ label, tabs }: { readonly label: string; readonly tabs: readonly Tab[] }): VNode {
  // On a phone the tabs scroll, and a link may have opened one that is out of sight.
  const bar = useRef<HTMLElement>(null);
  useEffect(() => {
    const current = bar.current?.querySelector("[aria-current]")?.getBoundingClientRect();
    if (current) bar.current?.scrollBy(current.left + current.width / 2 - innerWidth / 2, 0);
  }, []);
  return (
    <nav ref={bar} class="tabs" aria-label={label}>
      {tabs.map(({ label: name, href, isCurrent, count }) => (
        <a key={name} href={href} aria-current={isCurrent ? "page" : undefined}>
          {name} {count !== undefined && <span class="tally">{count}</span>}
        </a>
      ))}
    </nav>
  );
}
