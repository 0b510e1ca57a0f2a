import type { ComponentProps, ComponentType } from "react";
import { useParams } from "wouter";
import { Page } from "./Page";
import { Tabs } from "./Tabs";

type Tab<T> = readonly [T, string];

interface TabbedPageProps<T extends string> extends Pick<ComponentProps<typeof Page>, "title" | "actions"> {
  /** The address that a tab's name is added to. */
  at: string;
  tabs: readonly [Tab<T>, ...Tab<T>[]];
  parts: Record<T, ComponentType>;
  /** Those that scroll by themselves. */
  filling?: NoInfer<T>[];
}

/** Shows the part that the address names, or else the first. */
export function TabbedPage<T extends string>({ at, tabs, parts, filling, ...page }: TabbedPageProps<T>) {
  const wanted = useParams().tab;
  const [tab] = tabs.find(([name]) => name === wanted) ?? tabs[0];
  const Part: ComponentType = parts[tab];
  return (
    <Page
      {...page}
      width={filling?.includes(tab) ? "fill" : "narrow"}
      bar={<Tabs label={page.title} choices={tabs} current={tab} href={(each) => `${at}/${each}`} />}
    >
      <Part />
    </Page>
  );
}
