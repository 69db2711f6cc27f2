import type { ComponentChildren, VNode } from "preact";
import "./card.css";

interface CardProps {
  readonly title?: string;
  /** Stands after the title, in a quieter voice. */
  readonly note?: ComponentChildren;
  readonly tools?: ComponentChildren;
  /** Whether the content is set in from the edges. Tables and lists reach them. */
  readonly padded?: boolean;
  readonly children: ComponentChildren;
}

export function Card({ title, note, tools, padded, children }: CardProps): VNode {
  return (
    <section class="card" aria-label={title}>
      {title !== undefined && (
        <header class="card-header">
          <h2>{title}</h2>
          <span class="card-note">{note}</span>
          {tools && <div class="row">{tools}</div>}
        </header>
      )}
      {padded ? <div class="card-body">{children}</div> : children}
    </section>
  );
}
