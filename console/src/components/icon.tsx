const PATHS = {
  inbox: 'M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5',
  activity: 'M3 12h4l3-8 4 16 3-8h4',
  runs: 'M6 8a2.5 2.5 0 100-5 2.5 2.5 0 000 5zM6 21a2.5 2.5 0 100-5 2.5 2.5 0 000 5zM18 14.5a2.5 2.5 0 100-5 2.5 2.5 0 000 5zM6 8v8M6 8c0 3 3 4 9.5 4',
  tools: 'M4 7h9M17 7h3M4 17h3M11 17h9M15 9a2 2 0 100-4 2 2 0 000 4zM9 19a2 2 0 100-4 2 2 0 000 4z',
  key: 'M8 20a4.5 4.5 0 100-9 4.5 4.5 0 000 9zM11.5 12.5L20 4M17 7l3 3',
  arrow: 'M5 12h14M13 6l6 6-6 6',
  back: 'M15 5l-7 7 7 7',
  check: 'M5 12.5l4.5 4.5L19 7',
  close: 'M6 6l12 12M18 6L6 18',
  alert: 'M12 3.5L2.5 20h19zM12 10v4.5M12 17.2v.1',
  info: 'M12 21a9 9 0 100-18 9 9 0 000 18zM12 11v5M12 8v.1',
  undo: 'M9 14L4 9l5-5M4 9h10a6 6 0 010 12h-3',
  seal: 'M12 3l8 3v6c0 4.5-3.2 7.7-8 9-4.8-1.3-8-4.5-8-9V6zM8.5 12l2.5 2.5 4.5-5',
  filter: 'M4 6h16M7 12h10M10 18h4',
  person: 'M12 12a4 4 0 100-8 4 4 0 000 8zM4.5 20.5c1-3.5 4-5 7.5-5s6.5 1.5 7.5 5',
}

export type IconName = keyof typeof PATHS

export function Icon({ name }: { readonly name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  )
}
