import { render } from 'preact'
import { App } from './app.tsx'
import './styles/base.css'
import './styles/layout.css'
import './styles/controls.css'
import './styles/values.css'
import './styles/pages.css'
import { applyTheme, storedTheme } from './theme.ts'

applyTheme(storedTheme())
render(<App />, document.getElementById('app') ?? document.body)
