// What all plots share. A canvas cannot use CSS, so the theme's colours are read from the page.

import type { EChartsOption } from "echarts";

export function readPalette() {
  const style = getComputedStyle(document.body);
  const read = (name: string) => style.getPropertyValue(`--${name}`);
  return {
    font: style.fontFamily,
    text: read("text"),
    muted: read("muted"),
    line: read("line"),
    surface: read("surface"),
    accent: read("accent"),
    pale: read("accent-pale"),
    good: read("good"),
    warn: read("warn-fill"),
    bad: read("bad"),
  };
}

export type Palette = ReturnType<typeof readPalette>;

export function axis(palette: Palette) {
  return {
    axisLine: { lineStyle: { color: palette.line } },
    axisTick: { show: false },
    axisLabel: { color: palette.muted, hideOverlap: true },
    splitLine: { lineStyle: { color: palette.line } },
  };
}

/** Midnight is marked with its month too, as a bare day would read as an hour. */
export function timeAxis(palette: Palette) {
  const plain = axis(palette);
  return {
    ...plain,
    type: "time" as const,
    axisLabel: { ...plain.axisLabel, padding: [0, 6], formatter: { day: "{MMM} {d}" } },
  };
}

export function frame(palette: Palette): EChartsOption {
  const clear = { lineStyle: { opacity: 0 }, areaStyle: { opacity: 0 } };
  return {
    animation: false,
    backgroundColor: palette.surface,
    textStyle: { fontFamily: palette.font },
    grid: { left: 4, right: 12, top: 36, bottom: 32, outerBoundsMode: "same" },
    legend: { top: 0, left: 0, itemWidth: 14, itemHeight: 8, textStyle: { color: palette.muted } },
    tooltip: {
      confine: true,
      backgroundColor: palette.surface,
      borderColor: palette.line,
      textStyle: { color: palette.text, fontSize: 13 },
    },
    dataZoom: [
      { type: "inside", filterMode: "none", preventDefaultMouseMove: false },
      {
        type: "slider",
        filterMode: "none",
        height: 14,
        bottom: 8,
        brushSelect: false,
        showDetail: false,
        borderColor: palette.line,
        backgroundColor: "transparent",
        fillerColor: "#8884",
        dataBackground: clear,
        selectedDataBackground: clear,
        handleStyle: { color: palette.surface, borderColor: palette.muted },
      },
    ],
  };
}

/** A tooltip as an element, since ECharts would take a string for HTML. */
export function tooltip(...lines: string[]) {
  const box = document.createElement("div");
  box.className = "tip";
  for (const line of lines.filter(Boolean)) box.appendChild(document.createElement("div")).textContent = line;
  return box;
}
