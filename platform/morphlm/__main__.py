from morphlm.cli import main

main()
